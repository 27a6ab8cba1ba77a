package external

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/backends/external/internal/frame"
	"github.com/raftbench/raftbench/internal/sender"
)

// strictMachine fails the test if it is given what the contract rules out, whatever the program has sent.
type strictMachine struct {
	t       *testing.T
	last    uint64
	applied []string
	views   atomic.Int64
}

func (m *strictMachine) Apply(entries []backends.Entry) {
	if len(entries) == 0 {
		m.t.Error("Apply got no entries")
	}
	for _, e := range entries {
		if e.Index <= m.last || len(e.Data) == 0 {
			m.t.Errorf("Apply got %+v after index %d", e, m.last)
		}
		m.last, m.applied = e.Index, append(m.applied, fmt.Sprintf("%d:%s", e.Index, e.Data))
	}
}

func (m *strictMachine) Restore(r io.Reader) error {
	m.last = 0
	state := make([]byte, len("state"))
	if _, err := io.ReadFull(r, state); err != nil || string(state) != "state" {
		return errors.New("damaged")
	}
	return nil
}

func (m *strictMachine) Freeze() backends.View { m.views.Add(1); return m }
func (m *strictMachine) Release()              { m.views.Add(-1) }

func (m *strictMachine) WriteTo(w io.Writer) (int64, error) {
	n, err := io.WriteString(w, "state")
	return int64(n), err
}

type discard struct{ net.Conn }

func (discard) Write(data []byte) (int, error) { return len(data), nil }
func (discard) Close() error                   { return nil }

// feed gives a node a program's bytes, with calls 1 and 2 waiting. It returns what was applied, and why it stopped.
func feed(t *testing.T, stream []byte, capabilities ...string) ([]string, error) {
	m := &strictMachine{t: t}
	r := newReplica(backends.Config{
		ID: 1, Machine: m, LeaderChanged: func(backends.NodeID, uint64) {}, Dropped: func([]byte, bool) {},
		Failed: func(err error) { t.Error(err) },
	}, declaration{frame.Declaration{Capabilities: capabilities}}, sender.New(discard{}, maxQueued))
	answers := 0
	for range 2 {
		r.call(frame.Ping, noFields, func(uint64, error) { answers++ })
	}
	var err error
	for frames := frame.NewReader(bytes.NewReader(stream)); err == nil; {
		var kind frame.Type
		var body frame.Body
		if kind, body, err = frames.Next(); err == nil {
			err = r.receive(kind, &body)
		}
	}
	r.abandon()
	if answers != 2 || m.views.Load() != 0 {
		t.Errorf("2 calls got %d answers, and %d views are left", answers, m.views.Load())
	}
	return m.applied, err
}

func join(frames ...frame.Frame) (stream []byte) {
	for _, f := range frames {
		stream = append(stream, f.Sealed()...)
	}
	return stream
}

func apply(index uint64, command string) frame.Frame {
	return frame.New(frame.Apply).Number(index).Text(command)
}

func piece(data string) frame.Frame { return frame.New(frame.Restore).Text(data) }

func ofView(kind frame.Type, id uint64) frame.Frame { return frame.New(kind).Number(id) }

func badStreams() map[string][]byte {
	var freezes []frame.Frame
	for id := range uint64(frame.MaxViews + 1) {
		freezes = append(freezes, ofView(frame.Freeze, id))
	}
	return map[string][]byte{
		"the limit is 16 MiB":        {1, 0, 0, 1, byte(frame.Apply)},
		"a frame of type 200":        join(frame.New(200)),
		"runs past its end":          join(frame.New(frame.Apply).Number(1).Number(99)),
		"8 bytes follow":             join(frame.New(frame.Leader).Number(1).Number(1).Number(1)),
		"index 7 follows index 7":    join(apply(7, "a"), apply(7, "b")),
		"at index 1 is empty":        join(apply(1, "")),
		"a flag is 2":                join(frame.New(frame.Dropped).Number(2)),
		"no code 9":                  join(frame.New(frame.Done).Number(1).Number(9).Number(0).Text("")),
		"call 3 was never made":      join(frame.New(frame.Done).Number(3).Number(0).Number(0).Text("")),
		"view 1 is already open":     join(ofView(frame.Freeze, 1), ofView(frame.Freeze, 1)),
		"view 1 is not open":         join(ofView(frame.Freeze, 1), ofView(frame.Release, 1), ofView(frame.Pull, 1)),
		"16 views are open":          join(freezes...),
		"before the empty piece":     join(piece("st"), apply(1, "a")),
		"not those of a view":        join(piece("wrong"), piece("")),
		"follow the end of the snap": join(piece("state"), piece("more")),
	}
}

func TestBadFramesAreRefused(t *testing.T) {
	for want, stream := range badStreams() {
		_, err := feed(t, stream, frame.Capabilities...)
		contains(t, err.Error(), want)
	}
	_, err := feed(t, join(ofView(frame.Freeze, 1)))
	contains(t, err.Error(), "without the capability snapshots")
	_, err = feed(t, join(apply(1, "untagged")))
	contains(t, err.Error(), "no node proposed")
}

func goodStream() []byte {
	return join(
		frame.New(frame.Leader).Number(1).Number(1), apply(3, "a").Number(5).Text("b"),
		frame.New(frame.Members).Flag(true).Members([]backends.Member{{ID: 1, Address: "a:1"}}),
		frame.New(frame.Dropped).Flag(true).Text("c"), frame.New(frame.Syncs).Number(4),
		ofView(frame.Freeze, 0), ofView(frame.Pull, 0), ofView(frame.Freeze, 1), ofView(frame.Release, 1),
		piece("st"), frame.New(frame.Done).Number(2).Number(frame.Failure).Number(0).Text("no"), piece("ate"), piece(""), apply(4, "d"))
}

func TestGoodFramesAreApplied(t *testing.T) {
	if applied, err := feed(t, goodStream(), frame.Capabilities...); fmt.Sprint(applied) != "[3:a 5:b 4:d]" || !errors.Is(err, io.EOF) {
		t.Errorf("applied %v, and stopped with %v", applied, err)
	}
}

// The page is the promise, so the code is held to its numbers and its example.
func TestThePageAgreesWithTheCode(t *testing.T) {
	page, err := os.ReadFile("../../docs/external-protocol.md")
	if err != nil {
		t.Fatal(err)
	}
	for kind := range 256 {
		if name := frame.Type(kind).String(); strings.HasPrefix(name, "`") {
			contains(t, string(page), fmt.Sprintf("\n| %d | %s |", kind, name))
		}
	}
	for _, capability := range frame.Capabilities {
		contains(t, string(page), "\n| `"+capability+"` |")
	}
	example := regexp.MustCompile(`at index 7 is (.*)\.`).FindSubmatch(page)[1]
	stream, _ := hex.DecodeString(strings.NewReplacer("`", "", " ", "").Replace(string(example)))
	if applied, _ := feed(t, stream, frame.CanReads); fmt.Sprint(applied) != "[7:hi]" {
		t.Errorf("the example applies %v", applied)
	}
	if _, err := parseDeclaration(regexp.MustCompile("(?s)```json(.*?)```").FindSubmatch(page)[1]); err != nil {
		t.Error(err)
	}
}

func FuzzFrames(f *testing.F) {
	f.Add(goodStream(), true)
	f.Add(join(apply(1, "\x00a"), apply(2, "\x0112345678")), false)
	for _, stream := range badStreams() {
		f.Add(stream, true)
	}
	f.Fuzz(func(t *testing.T, stream []byte, reads bool) {
		capabilities := []string{frame.CanSnapshots, frame.CanMembership}
		if reads {
			capabilities = append(capabilities, frame.CanReads)
		}
		_, _ = feed(t, stream, capabilities...) // it checks the machine's calls, the answers and the views
	})
}

func FuzzDeclaration(f *testing.F) {
	f.Add([]byte(`{"protocol": 1, "name": "x", "version": "1", "options": [{"name": "a", "kind": "int", "default": "1", "help": "h"}]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		d, err := parseDeclaration(text)
		if err != nil {
			return
		}
		all := backends.Factory{Options: append(Factory().Options, d.options()...)}
		if len(all.Defaults()) != len(all.Options) || d.describe().Library == "" {
			t.Errorf("accepted %+v", d)
		}
	})
}
