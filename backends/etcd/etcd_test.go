package etcd

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/raftbench/raftbench/backends"
)

// session is one trial's use of a cluster.
type session struct {
	backends.System
	t       *testing.T
	target  backends.Target
	replies chan backends.Reply
	lastID  uint64
}

func begin(t *testing.T, options backends.Options) *session {
	t.Helper()
	return beginWith(t, options, backends.Demand{Connections: 4})
}

func beginWith(t *testing.T, options backends.Options, demand backends.Demand) *session {
	t.Helper()
	system, err := connect(t.Context(), options, demand)
	check(t, err)
	s := &session{System: system, t: t, replies: make(chan backends.Reply, 1024)}
	s.target, err = system.Dial(func(replies []backends.Reply) { s.replies <- replies[0] })
	check(t, err)
	return s
}

func (s *session) send(r backends.Request) uint64 {
	s.lastID++
	r.ID = s.lastID
	s.target.Send([]backends.Request{r})
	return r.ID
}

// next returns a reply, or the reason for a halt.
func (s *session) next() (backends.Reply, error) {
	s.t.Helper()
	select {
	case r := <-s.replies:
		return r, nil
	case err := <-s.Halt():
		return backends.Reply{}, err
	case <-time.After(waitTimeout):
		s.t.Fatal("no reply")
		panic("unreachable")
	}
}

func (s *session) do(r backends.Request) backends.Reply {
	s.t.Helper()
	s.send(r)
	reply, err := s.next()
	if err != nil || reply.Outcome != backends.OK {
		s.t.Fatalf("request %d ended as %+v, %v", s.lastID, reply, err)
	}
	return reply
}

// fill writes new keys, 64 at a time, until the trial is halted.
func (s *session) fill(valueSize int) error {
	for value := make([]byte, valueSize); ; {
		if s.send(backends.Request{Op: backends.Put, Key: fmt.Append(nil, s.lastID), Value: value}) >= 64 {
			if _, err := s.next(); err != nil {
				return err
			}
		}
	}
}

func (s *session) end() string {
	s.t.Helper()
	notes, err := s.Close(s.t.Context())
	check(s.t, err)
	return strings.Join(notes, "\n")
}

func wantError(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("got %v, want an error that says %q", err, word)
		}
	}
}

func wantRefusal(t *testing.T, options backends.Options, words ...string) {
	t.Helper()
	_, err := connect(t.Context(), options, backends.Demand{})
	wantError(t, err, words...)
}

func TestRequestsMeanWhatTheContractSays(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1, nil)
	for _, login := range []string{"", "bench:sesame"} { // each has its own fence
		testRequests(t, c, c.with(backends.Options{optUser: login}))
	}
}

func testRequests(t *testing.T, c *cluster, options backends.Options) {
	start := uint64(c.put(t, "/raftbench0", "sorts just after the prefix")) + 1 // the claim
	s := begin(t, options)
	a, b, long := []byte("a"), []byte("b"), []byte("longer than a stamp")
	for i, step := range []struct {
		request backends.Request
		want    backends.Reply
	}{
		{backends.Request{Op: backends.Get, Key: a}, backends.Reply{}},
		{backends.Request{Op: backends.Put, Key: a, Value: long}, backends.Reply{Position: 1}},
		{backends.Request{Op: backends.Get, Key: a}, backends.Reply{Position: 1, Seen: 2, Value: backends.Stamp(2, long)}},
		{backends.Request{Op: backends.CAS, Key: a, Expect: 0}, backends.Reply{Position: 1, Seen: 2}},
		{backends.Request{Op: backends.CAS, Key: a, Expect: 1}, backends.Reply{Position: 1, Seen: 2}},
		{backends.Request{Op: backends.CAS, Key: a, Expect: 3}, backends.Reply{Position: 1, Seen: 2}},
		{backends.Request{Op: backends.CAS, Key: a, Expect: 2, Value: b}, backends.Reply{Position: 2, Seen: 2, Swapped: true}},
		{backends.Request{Op: backends.CAS, Key: b, Expect: 7}, backends.Reply{Position: 2}},
		{backends.Request{Op: backends.CAS, Key: b, Expect: 0}, backends.Reply{Position: 3, Swapped: true}},
		{backends.Request{Op: backends.Scan, Limit: 9}, backends.Reply{Position: 3, Items: []backends.Item{{Key: a, ID: 7, Value: backends.Stamp(7, b)}, {Key: b, ID: 9, Value: backends.Stamp(9, nil)}}}},
		{backends.Request{Op: backends.Scan, Key: a, Limit: 1}, backends.Reply{Position: 3, Items: []backends.Item{{Key: a, ID: 7, Value: backends.Stamp(7, b)}}}},
		{backends.Request{Op: backends.CAS, Key: b, Expect: 9, Value: long}, backends.Reply{Position: 4, Seen: 9, Swapped: true}},
		{backends.Request{Op: backends.Put, Key: a}, backends.Reply{Position: 5, Seen: 7}},
		{backends.Request{Op: backends.Delete, Key: a}, backends.Reply{Position: 6, Seen: 13}},
		{backends.Request{Op: backends.Delete, Key: a}, backends.Reply{Position: 6}},
	} {
		step.want.ID, step.want.Outcome, step.want.Position = uint64(i+1), backends.OK, start+step.want.Position
		step.want.Endpoint = c.endpoints[0]
		if got := s.do(step.request); !reflect.DeepEqual(got, step.want) {
			t.Errorf("got %+v, want %+v", got, step.want)
		}
	}
	if stored := c.read(t, "/raftbench/b").Kvs[0].Value; len(stored) != len(long) {
		t.Errorf("a value of %d bytes is stored in %d", len(long), len(stored))
	}
	s.send(backends.Request{Op: backends.Put, Key: a, Value: make([]byte, 3<<20)})
	_, err := s.next()
	wantError(t, err, "--max-request-bytes")
	s.end()
}

func TestKeepsToItsPrefix(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1, nil)
	neighbours := map[string]int64{}
	for _, key := range []string{"/raftbench", "/raftbench0", "/theirs/key"} {
		c.put(t, key, "old")
		neighbours[key] = c.put(t, key, "new")
	}
	wantRefusal(t, c.with(backends.Options{optPrefix: "/theirs/"}), "/theirs/", "holds keys")
	s := begin(t, c.options)
	wantRefusal(t, c.options, "holds keys") // a second run, before the first has written anything
	s.do(backends.Request{Op: backends.Put, Key: []byte("\xff\xff"), Value: make([]byte, 1<<20)})
	if note := s.end(); !strings.Contains(note, "MiB in use for old revisions") {
		t.Errorf("the note is %q", note)
	}
	if n := c.count(t, ""); n != int64(len(neighbours)) {
		t.Errorf("%d keys are left", n)
	}
	for key, revision := range neighbours {
		if got := c.read(t, key).Kvs; len(got) != 1 || got[0].ModRevision != revision {
			t.Errorf("%s is now %v", key, got)
		}
	}
	readOld := func() error {
		_, err := c.client.Get(t.Context(), "/raftbench", clientv3.WithRev(2))
		return err
	}
	check(t, readOld())

	begin(t, c.with(backends.Options{optCompact: "true", optDefragment: "true"})).end()
	status, err := c.client.Status(t.Context(), c.endpoints[0])
	check(t, err)
	if err := readOld(); !errors.Is(err, rpctypes.ErrCompacted) || status.DbSize > 1<<19 {
		t.Errorf("after compacting and defragmenting: %d bytes, and an old revision gives %v", status.DbSize, err)
	}
}

func TestAWriteOfUnknownFateIsNotSentAgain(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, nil)
	s, leader := begin(t, c.options), c.leader(t)
	outcomes, open := map[uint64]backends.Outcome{}, map[uint64]bool{}
	write := func(until func() bool) {
		for !until() {
			for len(open) < 128 {
				open[s.send(backends.Request{Op: backends.Put, Key: fmt.Append(nil, s.lastID+1)})] = true
			}
			select {
			case r := <-s.replies:
				if open[r.ID] {
					outcomes[r.ID] = r.Outcome
					delete(open, r.ID)
				}
			case <-time.After(time.Second): // lost with the leader
				for id := range open {
					outcomes[id] = s.target.Abandon(id)
				}
				clear(open)
			}
		}
	}
	write(func() bool { return len(outcomes) > 500 })
	check(t, leader.Kill())
	recovered, deadline := s.lastID+1000, time.Now().Add(waitTimeout)
	write(func() bool {
		return s.lastID > recovered && outcomes[s.lastID-200] == backends.OK || time.Now().After(deadline)
	})

	versions := map[uint64]int64{}
	for _, kv := range c.read(t, "/raftbench/\x00", clientv3.WithFromKey()).Kvs {
		versions[backends.StampedID(kv.Value)] = kv.Version
	}
	for id, outcome := range outcomes {
		if n := versions[id]; n > 1 || outcome == backends.OK && n == 0 || outcome == backends.Failed && n == 1 {
			t.Errorf("write %d has outcome %d, and was applied %d times", id, outcome, n)
		}
	}
	if !slices.Contains(slices.Collect(maps.Values(outcomes)), backends.Unknown) {
		t.Error("the kill left no write in doubt")
	}
	if outcomes[s.lastID-200] != backends.OK {
		t.Error("service did not come back")
	}
	eventually(t, "a second leader", func() bool {
		leaders := s.System.(backends.LeaderWatcher).Leaders()
		return len(leaders) > 1 && c.servers[leaders[0].Leader-1].Process == leader && leaders[len(leaders)-1].Leader != leaders[0].Leader
	})
	s.end()
	if n := c.count(t, ""); n != 0 {
		t.Errorf("%d keys are left", n)
	}
}

func TestStopsShortOfASmallQuota(t *testing.T) {
	const quota = 4 << 20
	for _, valueSize := range []int{300, 2100, 100_000} {
		t.Run(fmt.Sprint(valueSize), func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, 1, backends.Options{optBudget: fmt.Sprint(quota)}, "--quota-backend-bytes", fmt.Sprint(quota))
			_, err := connect(t.Context(), c.options, backends.Demand{Writes: 4000, Bytes: 4000 * 900})
			wantError(t, err, "would add", "80% of its quota of 4.0 MiB")

			s := begin(t, c.options)
			wantError(t, s.fill(valueSize), "80% of its quota")
			if outcome := s.target.Abandon(s.send(backends.Request{Op: backends.Put, Key: []byte("late")})); outcome != backends.Failed {
				t.Errorf("a write after the halt has outcome %d", outcome)
			}
			eventually(t, "the end of the admitted writes", func() bool {
				g := s.System.(*system).guard
				g.mu.Lock()
				defer g.mu.Unlock()
				return g.ended == g.sent
			})
			t.Log(s.end())
			status, err := c.client.Status(t.Context(), c.endpoints[0])
			check(t, err)
			if share := status.DbSize * 100 / quota; share < 60 || share > 82 || len(status.Errors) > 0 {
				t.Errorf("the database is at %d%% of its quota, with the alarms %q", share, status.Errors)
			}
			c.put(t, "/theirs", "is still taken")
		})
	}
}

func TestARunTakesATenthOfTheQuotaUnlessAskedFor(t *testing.T) {
	t.Parallel()
	const quota = 20 << 20
	c := startCluster(t, 1, nil, "--quota-backend-bytes", fmt.Sprint(quota))
	_, err := connect(t.Context(), c.options, backends.Demand{Writes: 3000, Bytes: 3000 * 900})
	wantError(t, err, "would add", "budget of 2.0 MiB", "--etcd-budget")

	first := begin(t, c.options)
	first.do(backends.Request{Op: backends.Put, Key: []byte("k"), Value: make([]byte, 1<<20)})
	first.end()
	service, spent := first.System.(backends.SpaceMeter).Spent()
	second := beginWith(t, c.options, backends.Demand{Spent: &backends.Spending{service: spent, "another": quota}})
	wantError(t, second.fill(2000), "budget of 2.0 MiB", "earlier trials took 1.0 MiB", "--etcd-budget")
	second.end()
	status, err := c.client.Status(t.Context(), c.endpoints[0])
	check(t, err)
	if share := status.DbSizeInUse * 100 / quota; share < 8 || share > 10 {
		t.Errorf("the run took %d%% of the quota", share)
	}
}

func TestWritesAskForTheOldValueOnlyForTheCheck(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1, nil)
	s := beginWith(t, c.options, backends.Demand{Unchecked: true})
	defer s.end()
	for _, op := range []backends.Op{backends.Put, backends.Put, backends.Delete} {
		if got := s.do(backends.Request{Op: op, Key: []byte("k")}); got.Seen != 0 {
			t.Errorf("etcd sent write %d back", got.Seen)
		}
	}
}

func TestWatchesWhatOthersWrite(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1, nil, "--quota-backend-bytes", fmt.Sprint(4<<20))
	lower := c.with(backends.Options{optQuota: fmt.Sprint(1 << 20)})
	s := begin(t, lower)
	c.put(t, "/theirs", strings.Repeat("x", 900<<10))
	_, err := s.next()
	wantError(t, err, "quota of 1.0 MiB")
	s.end()
	wantRefusal(t, lower, "already holds", "etcdctl compact")

	eventually(t, "a full quota", func() bool {
		_, err := c.client.Put(t.Context(), "/theirs", strings.Repeat("x", 1<<20))
		return errors.Is(err, rpctypes.ErrNoSpace)
	})
	wantRefusal(t, c.options, "quota is full", "NOSPACE")
}

func TestFindsTheMembersThatAreNotListed(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, nil)
	one := c.with(backends.Options{optEndpoints: "http://" + c.endpoints[0]})
	s := begin(t, one)
	if d, nodes := s.Describe(); nodes != 3 || len(s.System.(*system).guard.members) != 3 || d.Caveat != "" || d.Version == "" {
		t.Errorf("found %d nodes: %+v", nodes, d)
	}
	s.end()

	check(t, c.servers[2].Process.Kill())
	_ = c.servers[2].Wait()
	wantRefusal(t, c.options, c.endpoints[2], "connection refused")
	c.count(t, "any") // waits out an election
	s = begin(t, one)
	if d, _ := s.Describe(); d.Caveat != "" {
		t.Errorf("the caveat is %q", d.Caveat)
	}
	if note := s.end(); !strings.Contains(note, "m2") {
		t.Errorf("the notes are %q", note)
	}
}

func TestTLS(t *testing.T) {
	t.Parallel()
	cert, key := selfSigned(t)
	otherCert, otherKey := selfSigned(t)
	c := startCluster(t, 1, backends.Options{optCACert: cert, optCert: cert, optKey: key},
		"--cert-file", cert, "--key-file", key, "--trusted-ca-file", cert, "--client-cert-auth")
	for _, options := range []backends.Options{c.options, c.with(backends.Options{optCACert: "", optSkipVerify: "true"})} {
		s := begin(t, options)
		s.do(backends.Request{Op: backends.Put, Key: []byte("k"), Value: []byte("v")})
		if got := s.do(backends.Request{Op: backends.Get, Key: []byte("k")}); !bytes.Equal(got.Value, backends.Stamp(1, nil)) {
			t.Errorf("read %q", got.Value)
		}
		s.end()
	}
	wantRefusal(t, c.with(backends.Options{optCACert: otherCert}), "unknown authority", "--cacert")
	wantRefusal(t, c.with(backends.Options{optCert: otherCert, optKey: otherKey}), "certificate", "--cert")
	wantRefusal(t, c.with(backends.Options{optCert: "", optKey: ""}), "certificate", "--cert")
	wantRefusal(t, c.with(backends.Options{optCACert: "", optCert: "", optKey: ""}), "expects TLS")
}

func TestLogin(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1, nil, "--bcrypt-cost", "4")
	c.addUser(t, "bench", "with:colon")
	for _, login := range []backends.Options{{optUser: "bench:with:colon"}, {optUser: "bench", optPassword: "with:colon"}} {
		s := begin(t, c.with(login))
		s.do(backends.Request{Op: backends.Put, Key: []byte("k")})
		s.end()
	}
	wantRefusal(t, c.options, "--user")
	wantRefusal(t, c.with(backends.Options{optUser: "bench:with:colon", optPrefix: "/theirs/"}), "permission denied")
	_, err := connect(t.Context(), c.with(backends.Options{optUser: "bench:mistyped"}), backends.Demand{})
	if wantError(t, err, "authentication failed"); strings.Contains(fmt.Sprint(err), "mistyped") {
		t.Errorf("the password is in %q", err)
	}
}
