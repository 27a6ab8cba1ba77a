package node

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"reflect"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/detector"
	"github.com/raftbench/raftbench/bench/internal/replica/wire"
	"github.com/raftbench/raftbench/internal/authority/authoritytest"
)

// Each write replaces the one before it on its group's only key, so each group's replies must form one chain.
func TestWritesToManyGroupsTakeEffectOnceThroughTheLossOfANode(t *testing.T) {
	const groups, connections, inFlight, waves = 5, 7, 60, 6
	for i, f := range libraries {
		t.Run(f.Name, func(t *testing.T) {
			t.Parallel()
			if f.OpenGroups == nil {
				t.Skip("it hosts one group")
			}
			cfg := Config{Groups: groups, Pack: i%2 == 0, Snapshot: SnapshotPolicy{Every: 200, Keep: 50, KeepBytes: 1 << 20}}
			if i%2 == 1 {
				cfg.TLS = authoritytest.Credentials(t)
			}
			c, arrived := newTrioWith(t, f, cfg), make(chan backends.Reply, inFlight)
			cl := c.client(connections, inFlight, func(replies []backends.Reply) {
				for _, r := range replies {
					arrived <- r
				}
			})
			must(t, cl.AwaitOpen(t.Context(), waitLimit))
			var replies [groups][]backends.Reply
			var stopped int
			for wave := range waves {
				reqs := make([]backends.Request, inFlight)
				for i := range reqs {
					reqs[i] = put(wire.FirstID(1)+uint64(wave*inFlight+i), "k", "v")
					reqs[i].Group = int(reqs[i].ID % groups)
				}
				if cl.Send(reqs); wave == 2 {
					stopped = c.leader()
					c.stop(stopped)
				}
				c.await("the replies", func() bool { return len(arrived) == inFlight })
				for range reqs {
					r := <-arrived
					replies[r.ID%groups] = append(replies[r.ID%groups], r)
				}
			}
			for _, own := range replies {
				checkChain(t, own)
			}
			c.start(stopped)
			c.digest()
		})
	}
}

// fakeHost leads every group, and applies what it takes at once.
type fakeHost struct {
	cfg backends.HostConfig

	mu    sync.Mutex
	index uint64
	errs  map[int]error // by group
	calls [][]int       // the groups of each Propose
}

type fakeReplica struct{ backends.Backend }

func (fakeReplica) ReadBarrier(done func(error)) { done(nil) }
func (fakeReplica) Status() backends.Status      { return backends.Status{Leader: 1} }

func (*fakeHost) Group(int) backends.Backend { return fakeReplica{} }
func (*fakeHost) Close() error               { return nil }

func (h *fakeHost) Propose(proposals []backends.Proposal) {
	h.mu.Lock()
	defer h.mu.Unlock()
	var groups []int
	for i := range proposals {
		p := &proposals[i]
		if groups, p.Err = append(groups, p.Group), h.errs[p.Group]; p.Err != nil {
			continue
		}
		for _, cmd := range p.Commands {
			h.index++
			p.Accepted++
			h.cfg.Groups[p.Group].Machine.Apply([]backends.Entry{{Index: h.index, Data: cmd}})
		}
	}
	h.calls = append(h.calls, groups)
}

func (h *fakeHost) refuse(group int, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.errs[group] = err
}

// hosted is a node on a fakeHost, with one connection.
type hosted struct {
	*gathering
	host *fakeHost
}

func newHosted(t *testing.T, cfg Config) hosted {
	h := &fakeHost{errs: map[int]error{}}
	factory := backends.Factory{OpenGroups: func(cfg backends.HostConfig) (backends.Host, error) {
		h.cfg = cfg
		for _, g := range cfg.Groups {
			g.LeaderChanged(1, 1)
		}
		return h, nil
	}}
	return hosted{connectTo(t, cfg, factory, 1), h}
}

// sendAll sends the requests in one write.
func (h hosted) sendAll(reqs ...backends.Request) {
	var frames []byte
	for _, req := range reqs {
		frames = append(frames, frame(1, 0, req)...)
	}
	_, err := h.sockets[0].Write(frames)
	must(h.t, err)
}

func writeTo(group int, id uint64) backends.Request {
	return backends.Request{ID: id, Op: backends.Put, Key: []byte("k"), Value: []byte("v"), Group: group}
}

// holds returns the write that a group's key holds.
func (h hosted) holds(group int) uint64 {
	h.t.Helper()
	h.sendAll(backends.Request{ID: 999, Op: backends.Get, Key: []byte("k"), Group: group})
	return h.expect(0, wire.Done, 999).Seen
}

func TestARoundGoesToTheHostInOneCallAndEachGroupHasItsOwnStore(t *testing.T) {
	h := newHosted(t, Config{Groups: 4})
	h.sendAll(writeTo(2, 1), writeTo(0, 2), writeTo(2, 3))
	for _, id := range []uint64{1, 3, 2} {
		h.expect(0, wire.Done, id)
	}
	if got := []uint64{h.holds(0), h.holds(1), h.holds(2)}; !slices.Equal(got, []uint64{2, 0, 3}) {
		t.Errorf("the groups hold the writes %v", got)
	}
	h.host.mu.Lock()
	defer h.host.mu.Unlock()
	if !reflect.DeepEqual(h.host.calls, [][]int{{2, 0}}) {
		t.Errorf("calls for the groups %v", h.host.calls)
	}
}

func TestABusyGroupHoldsUpNoOtherAndKeepsItsWritesInOrder(t *testing.T) {
	h := newHosted(t, Config{Groups: 2})
	for i, end := range []struct {
		err    error
		status wire.Status
	}{{nil, wire.Done}, {backends.ErrNotLeader, wire.NotLeader}} {
		id := uint64(10 * (i + 1))
		h.host.refuse(0, backends.ErrBusy)
		h.sendAll(writeTo(0, id), writeTo(1, id+1))
		h.expect(0, wire.Done, id+1)
		h.sendAll(writeTo(0, id+2), writeTo(1, id+3))
		h.expect(0, wire.Done, id+3)
		h.host.refuse(0, end.err)
		h.expect(0, end.status, id)
		h.expect(0, end.status, id+2)
	}
}

func TestAStuckGroupsBacklogIsBounded(t *testing.T) {
	h := newHosted(t, Config{Groups: 2})
	h.host.refuse(0, backends.ErrBusy)
	const fit = maxGroupBacklog / wire.MaxValue
	for id := range uint64(fit + 1) {
		req := writeTo(0, id)
		req.Value = make([]byte, wire.MaxValue)
		h.sendAll(req)
	}
	h.expect(0, wire.Busy, fit)
}

func TestAClientIsToldOnlyWhatChangedAndAtOnceIfTheNodeIsDeposed(t *testing.T) {
	h := newHosted(t, Config{Groups: 3})
	told := func(status wire.Status, want ...wire.Leadership) {
		t.Helper()
		if status == wire.Leaders {
			h.sendAll(backends.Request{Op: wire.Ask})
		}
		if got, err := wire.DecodeLeaderships(h.expect(0, status, 0).Body, 3); err != nil || !slices.Equal(got, want) {
			t.Errorf("told %+v (%v), want %+v", got, err, want)
		}
	}
	told(wire.Leaders)
	h.host.cfg.Groups[2].LeaderChanged(0, 2)
	told(wire.Deposed, wire.Leadership{Group: 2, Term: 2})
	h.host.cfg.Groups[2].LeaderChanged(3, 2)
	told(wire.Leaders, wire.Leadership{Group: 2, Leader: 3, Term: 2})
	h.sendAll(writeTo(2, 1))
	if reply := h.expect(0, wire.NotLeader, 1); reply.Position != 2 || reply.Seen != 3 {
		t.Errorf("%+v", reply)
	}
	h.sendAll(writeTo(3, 2))
	if reply, err := readReply(h.sockets[0]); err == nil {
		t.Errorf("a write to a group that does not exist got %+v", reply)
	}
}

func TestAFaultActsOnlyInItsGroup(t *testing.T) {
	h := newHosted(t, Config{Groups: 5})
	writeAll := func(id uint64) {
		for group := range 5 {
			h.sendAll(writeTo(group, id))
			h.expect(0, wire.Done, id)
		}
	}
	writeAll(1)
	h.node.setFaults(Faults{Version: 1, Bugs: []Bug{
		{ID: 1, Name: loseWrites, Group: 1}, {ID: 2, Name: staleReads, Group: 2}, {ID: 3, Name: corrupt, Mode: misapply, Once: true, Group: 3},
	}})
	writeAll(2)
	if got := []uint64{h.holds(0), h.holds(1), h.holds(2)}; !slices.Equal(got, []uint64{1, 1, 2}) {
		t.Errorf("the groups hold the writes %v", got)
	}
	h.node.setFaults(Faults{Version: 2, Bugs: []Bug{{ID: 4, Name: corrupt, Once: true, Group: 4}}})
	var damaged []bool
	digests := h.node.Digests()
	for _, d := range digests {
		damaged = append(damaged, d.Sum != digests[4].Sum)
	}
	want := map[string]int64{loseWrites: 1, staleReads: 1, corrupt: 2}
	if counts := h.node.evidence().BugCounts; !slices.Equal(damaged, []bool{false, false, true, true, false}) || !reflect.DeepEqual(counts, want) {
		t.Errorf("damaged %v, counts %v", damaged, counts)
	}
}

func TestAWriteThatALibraryAppliesInTheWrongGroupFailsTheNode(t *testing.T) {
	h := newHosted(t, Config{Groups: 2})
	h.host.cfg.Groups[0].Machine.Apply([]backends.Entry{{Index: 1, Data: frame(1, 0, writeTo(1, 1))[4:]}})
	if len(h.node.Failed()) == 0 || h.holds(0) != 0 {
		t.Error("it was applied")
	}
}

func TestAnIdleGroupTakesNoGoroutineAndLittleMemory(t *testing.T) {
	measure := func() (heap, goroutines int) {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc), runtime.NumGoroutine()
	}
	heapBefore, goroutinesBefore := measure()
	newHosted(t, Config{Groups: backends.MaxGroups})
	heap, goroutines := measure()
	if each := (heap - heapBefore) / backends.MaxGroups; each > 2<<10 || goroutines-goroutinesBefore > 100 {
		t.Errorf("%d bytes for each group, and %d goroutines", each, goroutines-goroutinesBefore)
	}
}

func TestMoreGroupsThanALibraryHostsAreRefused(t *testing.T) {
	_, err := Start(Config{ID: 1, Groups: 2, Dir: t.TempDir(), ClientListen: "127.0.0.1:0"}, backends.Factory{Name: "lone"}, slog.New(slog.DiscardHandler))
	if fmt.Sprint(err) != "opening lone: 2 groups: unsupported operation" {
		t.Errorf("got %v", err)
	}
}

func TestReportsOfGroupsSurviveTheWayToTheController(t *testing.T) {
	three := []backends.Member{{ID: 1, Address: "a:1"}, {ID: 2, Address: "b:2"}, {ID: 300, Address: "c:3", Learner: true}}
	want := GroupReports{
		{}, {Leader: 2, Term: 1 << 40, Members: three, Changing: true, Applied: 7}, {Members: three, Snapshotting: true}, {Members: three[:2]},
		{Detector: detector.State{Marked: 9, Whole: 8, Heard: true, Recovering: true}}, {Detector: detector.State{Clean: true}},
	}
	if fields := reflect.TypeFor[GroupReport]().NumField() + reflect.TypeFor[detector.State]().NumField(); fields != 12 {
		t.Errorf("a report has %d fields: a new one needs a place in flags or numbers", fields)
	}
	text, err := json.Marshal(want)
	must(t, err)
	var got GroupReports
	if must(t, json.Unmarshal(text, &got)); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
	if err := got.UnmarshalText(bytes.Trim(text, `"`)[:24]); err == nil {
		t.Error("a cut report was accepted")
	}
}
