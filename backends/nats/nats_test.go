package nats

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/raftbench/raftbench/backends"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, step func() error) {
	t.Helper()
	deadline := time.Now().Add(time.Minute)
	for err := step(); err != nil; err = step() {
		if time.Sleep(20 * time.Millisecond); time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

// start runs real servers on loopback, as the product's commands say, and prepares the bucket.
func start(t *testing.T, n int) (*product, backends.Cluster) {
	program, err := exec.LookPath(cmp.Or(os.Getenv("RAFTBENCH_NATS"), "nats-server"))
	if err != nil && os.Getenv("RAFTBENCH_NATS") == "" {
		t.Skip("no NATS server: put nats-server on PATH, or name it in RAFTBENCH_NATS")
	}
	check(t, err)
	dir, p, c := t.TempDir(), newProduct(Factory().Defaults()), backends.Cluster{Token: "secret"}
	t.Cleanup(func() { p.Close() })
	var ports []net.Listener
	address := func() string {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		check(t, err)
		ports = append(ports, l)
		return l.Addr().String()
	}
	for id := range backends.NodeID(n) {
		s := backends.Server{ID: id + 1, Name: fmt.Sprint("node-", id+1), PeerListen: address(), ClientListen: address(), AdminListen: address()}
		s.Dir, s.PeerAddress = filepath.Join(dir, s.Name), s.PeerListen
		c.Servers, c.Members = append(c.Servers, s), append(c.Members, backends.Member{ID: s.ID, Address: s.PeerAddress})
	}
	for _, l := range ports {
		l.Close()
	}
	for _, s := range c.Servers {
		command := p.Command(c, s)
		for name, text := range command.Files {
			check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
		}
		server := exec.CommandContext(t.Context(), program, command.Args...)
		server.Dir = dir
		check(t, server.Start())
		t.Cleanup(func() { _ = server.Wait() })
	}
	eventually(t, func() error { return p.Prepare(t.Context(), c) })
	return p, c
}

func TestRequestsMeanWhatTheContractSays(t *testing.T) {
	t.Parallel()
	p, c := start(t, 3)
	client, err := p.Dial(t.Context(), backends.Load{Endpoints: []string{c.Servers[1].ClientListen}, Connections: 2})
	check(t, err)
	replies := make(chan backends.Reply, 1)
	target := backends.NewClientTarget(client, func(r []backends.Reply) { replies <- r[0] })
	defer target.Close()
	a, b := []byte("a.* \xff"), []byte("b")
	stamp := func(id uint64) []byte { return backends.Stamp(id, nil) }
	for i, step := range []struct {
		request backends.Request
		want    backends.Reply
	}{
		{backends.Request{Op: backends.Get, Key: a}, backends.Reply{}},
		{backends.Request{Op: backends.Put, Key: a}, backends.Reply{Position: 1, Blind: true}},
		{backends.Request{Op: backends.Get, Key: a}, backends.Reply{Position: 1, Seen: 2, Value: stamp(2)}},
		{backends.Request{Op: backends.CAS, Key: a}, backends.Reply{Position: 1, Seen: 2}},
		{backends.Request{Op: backends.CAS, Key: a, Expect: 2, ExpectAt: 1}, backends.Reply{Position: 2, Seen: 2, Swapped: true}},
		{backends.Request{Op: backends.Delete, Key: b}, backends.Reply{Position: 3, Blind: true}},
		{backends.Request{Op: backends.Get, Key: b}, backends.Reply{Position: 3}},
		{backends.Request{Op: backends.Scan, Limit: 9}, backends.Reply{Position: 3, Items: []backends.Item{{Key: a, ID: 5, Value: stamp(5)}}}},
		// It expects no value, and the key has none, though it was deleted after the revision that the request names.
		{backends.Request{Op: backends.CAS, Key: b}, backends.Reply{Position: 4, Swapped: true}},
		{backends.Request{Op: backends.Scan, Key: b, Limit: 9}, backends.Reply{Position: 4, Items: []backends.Item{{Key: b, ID: 9, Value: stamp(9)}}}},
	} {
		step.request.ID = uint64(i + 1)
		step.want.ID, step.want.Outcome, step.want.Endpoint = step.request.ID, backends.OK, c.Servers[1].ClientListen
		target.Send([]backends.Request{step.request})
		if got := <-replies; !reflect.DeepEqual(got, step.want) {
			t.Errorf("got %+v, want %+v", got, step.want)
		}
	}
	for _, s := range c.Servers {
		eventually(t, func() error {
			held := map[string]uint64{}
			revision, err := p.Contents(t.Context(), c, s, func(r backends.Record) { held[string(r.Key)] = r.Revision })
			if err == nil && (revision != 4 || !reflect.DeepEqual(held, map[string]uint64{string(a): 2, "b": 4})) {
				return fmt.Errorf("%s holds %v at revision %d", s.Name, held, revision)
			}
			return err
		})
	}
}

func TestAServerWithoutTheBucketSaysSo(t *testing.T) {
	t.Parallel()
	p, c := start(t, 1)
	if status, err := p.Status(t.Context(), c, c.Servers[0]); err != nil || status.Leader != 1 || status.Version == "" {
		t.Errorf("got %+v, %v", status, err)
	}
	js, err := p.to(c, c.Servers[0])
	check(t, err)
	check(t, js.DeleteKeyValue(t.Context(), bucket))
	if _, err := p.Status(t.Context(), c, c.Servers[0]); !errors.Is(err, backends.ErrStoreGone) {
		t.Errorf("got %v", err)
	}
}

func TestEveryKeyHasAValidNameOfItsOwn(t *testing.T) {
	valid := regexp.MustCompile(`^[-/_=a-zA-Z0-9]+$`)
	rapid.Check(t, func(t *rapid.T) {
		key := rapid.SliceOf(rapid.OneOf(rapid.Byte(), rapid.SampledFrom([]byte("=3d.")))).Draw(t, "key")
		if name := escape(key); !valid.MatchString(name) || !bytes.Equal(unescape(name), key) {
			t.Fatalf("%q becomes %q, and then %q", key, name, unescape(name))
		}
	})
}

func TestConfigurationAsPeopleWriteIt(t *testing.T) {
	for config, want := range map[string]struct {
		written string
		syncs   bool
	}{
		"":                                      {"", false},
		"sync_interval: always":                 {"jetstream { sync_interval: always }", true},
		"jetstream {\n sync_interval = always}": {"jetstream {\n sync_interval = always}", true},
		"max_payload: 2MB\nsync_interval: 1s":   {"max_payload: 2MB\njetstream { sync_interval: 1s }", false},
		"# sync_interval: always":               {"\n# sync_interval: always", false},
	} {
		o, s := backends.Options{optConfig: config}, backends.Server{Name: "n"}
		written := newProduct(o).Command(backends.Cluster{}, s).Files["n.conf"]
		if !strings.HasSuffix(written, want.written+"\n") || (describe(o).Caveat == "") != want.syncs || checkConfig(config) != nil {
			t.Errorf("%q gives the caveat %q and the file:\n%s", config, describe(o).Caveat, written)
		}
	}
	if checkConfig("debug: true\ncluster { pool_size: 1 }") == nil {
		t.Error("a block that would replace the cluster's was accepted")
	}
}
