package etcdraft

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/raftbench/raftbench/backends"
)

// groupModel is what a restart must find of one group.
type groupModel struct {
	base    position
	state   hardState
	entries []*pb.Entry
}

func (m *groupModel) next() uint64 { return m.base.index + uint64(len(m.entries)) + 1 }

func TestTheSharedLogKeepsEveryGroupThroughTrimsAndRestarts(t *testing.T) {
	for _, log := range []string{logEtcd, logRaftbench} {
		t.Run(log, func(t *testing.T) {
			f, random := newFolder(t, log, 3), rand.New(rand.NewPCG(3, 4))
			models := slices.Repeat([]groupModel{{base: position{1, 1}, state: hardState{1, 0, 1}}}, f.groups)
			save := func(group int, w write) {
				w.group, w.state = group, models[group].state
				must(t, f.store.save([]write{w}))
			}
			rewrites := 0
			for step := range 6000 {
				group := random.IntN(f.groups)
				if step%1500 > 100 {
					group = 0 // the others are quiet for long stretches
				}
				m := &models[group]
				switch choice := random.IntN(20); {
				case choice == 0: // a vote
					m.state.term, m.state.vote = m.state.term+1, 1+random.Uint64N(3)
					save(group, write{})
				case choice == 1: // a leader's snapshot
					m.base, m.entries = position{m.next() + random.Uint64N(9), m.state.term}, nil
					m.state.commit = m.base.index
					save(group, write{snapshot: f.saveSnapshotOf(group, m.base)})
					must(t, f.snapshots(group).Prune(m.base.index))
				case choice == 2 && len(m.entries) > 0: // a snapshot of its own
					n := random.IntN(len(m.entries))
					m.base, m.entries = position{m.entries[n].GetIndex(), m.entries[n].GetTerm()}, m.entries[n+1:]
					m.state.commit = m.base.index
					must(t, f.compact(group, f.saveSnapshotOf(group, m.base).Metadata, m.base.index))
				default:
					if choice == 3 { // a new leader replaces the end
						m.state.term, m.entries = m.state.term+1, m.entries[:random.IntN(len(m.entries)+1)]
					}
					added := run(m.next(), m.state.term, 1+random.IntN(5))
					m.entries = append(m.entries, added...)
					save(group, write{entries: added})
				}
				shared := f.store.(*sharedLog)
				for _, s := range shared.stragglers() {
					if want := models[s.group].base.index + 1; s.from != want {
						t.Fatalf("step %d: group %d is to write again from %d, want %d", step, s.group, s.from, want)
					}
					save(s.group, write{rewriteFrom: s.from, entries: models[s.group].entries})
					rewrites++
				}
				if must(t, shared.trim(trimSpans*spanBytes)); step%200 != 199 {
					continue
				}
				must(t, f.close())
				for group, found := range f.open() {
					if m := models[group]; found.base != m.base || found.state != m.state || !sameEntries(found.entries, m.entries) {
						t.Fatalf("step %d: group %d has %+v, want %+v", step, group, found, m)
					}
				}
			}
			if start := f.store.(*sharedLog).needs.start.batch; rewrites == 0 || start < 4000 {
				t.Errorf("after %d rewrites the log starts at batch %d", rewrites, start)
			}
		})
	}
}

func TestGroupsUnderAnEvenLoadWriteNothingTwice(t *testing.T) {
	const groups, every = 16, 500
	needs := newRetention(groups, 1)
	for index := uint64(1); index < 4*every; index++ {
		for group := range groups {
			needs.add([]recordNote{{group: group, first: index, count: 1, bytes: 100}})
			if index%every == uint64(group*every/groups) {
				needs.cover(group, index)
			}
		}
		if found := needs.stragglers(); len(found) > 0 {
			t.Fatalf("at index %d, %v are to write again", index, found)
		}
	}
}

// startAlone opens a node that is the only voter of two groups.
func startAlone(t *testing.T, dir, async string) (*host, [2]*tape) {
	cfg := backends.HostConfig{Config: backends.Config{
		ID: 1, Dir: dir, Listen: "127.0.0.1:0", Members: initial, Options: Factory().Defaults(),
		Heartbeat: 20 * time.Millisecond, ElectionTimeout: time.Minute, Failed: func(err error) { t.Error(err) },
	}}
	cfg.Options[optAsyncStorage] = async
	var machines [2]*tape
	for i := range machines {
		machines[i] = &tape{restoring: make(chan struct{}, 1), proceed: make(chan struct{})}
		close(machines[i].proceed)
		cfg.Groups = append(cfg.Groups, backends.GroupConfig{Machine: machines[i], LeaderChanged: func(backends.NodeID, uint64) {}})
	}
	h, err := openGroups(cfg)
	must(t, err)
	t.Cleanup(func() { must(t, h.Close()) })
	return h.(*host), machines
}

func TestAQuietGroupDoesNotPinTheSharedLog(t *testing.T) {
	for _, async := range []string{"true", "false"} {
		t.Run("async="+async, func(t *testing.T) {
			const busy, quiet = 0, 1
			dir := t.TempDir()
			h, machines := startAlone(t, dir, async)
			write := func(group int, word string) {
				want := machines[group].String() + word
				eventually(t, "a leader", func() bool {
					_, err := h.Group(group).Propose([][]byte{[]byte(word)})
					return err == nil
				})
				eventually(t, "a commit", func() bool { return machines[group].String() == want })
			}
			log := func() retention {
				shared := h.disk.(*sharedLog)
				shared.mu.Lock()
				defer shared.mu.Unlock()
				return shared.needs
			}
			write(quiet, "hush")
			hushed := log().end.batch
			eventually(t, "the log to start after the quiet group's write", func() bool {
				write(busy, strings.Repeat("x", 500))
				_, err := h.Group(busy).Snapshot(t.Context(), 0)
				must(t, err)
				return log().start.batch > hushed
			})
			must(t, h.Close())
			_, machines = startAlone(t, dir, async)
			eventually(t, "the quiet group's write to be applied again", func() bool { return machines[quiet].String() == "hush" })
		})
	}
}
