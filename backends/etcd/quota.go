package etcd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/raftbench/raftbench/backends"
)

const (
	stopPercent  = 80
	budgetShare  = 10 // by default, a run may take one part in this many of the quota
	pollInterval = 100 * time.Millisecond
	// scrapeInterval is longer, as the metrics page costs a member far more than its status does.
	scrapeInterval = 500 * time.Millisecond
	// sizeLag is how many polls a finished write may take to show in a size: etcd commits its database every 100 ms.
	sizeLag = 3
	// slackRecords is room for bbolt's copies: each commit writes its last few records anew, and frees the old pages late.
	slackRecords = 8
)

// footprint estimates what one revision of a key adds to the database. bbolt fills its pages to 90%, with at least two
// records in each run of pages.
func footprint(keyAndValue int64) int64 {
	const page, overhead = 4096, 56 // bbolt's element, the revision as its key, and etcd's fields
	record := keyAndValue + overhead
	records := max(2, page*9/10/record)
	return (records*record + page - 1) / page * page / records
}

// guard keeps the run within its budget, and far from filling a quota, which would stop the writes of all the
// cluster's users. A poll alone would be too late for a small quota, so each write is counted before it is sent.
type guard struct {
	members []*member
	halt    func(error)
	budget  int64
	earlier int64 // what the run's earlier trials spent
	seed    maphash.Seed

	mu       sync.Mutex
	room     []int64          // for each member, how far sent + reserved may go
	polls    [][sizeLag]int64 // for each member, ended at its last polls, oldest first
	sent     int64            // footprint of all writes
	ended    int64            // and of those that have ended
	reserved int64            // for the tombstones that deleting the trial's keys will write
	keys     map[uint64]bool  // hashes of the keys that have a tombstone reserved
	largest  int64            // footprint of one write
}

func (m *member) limit() int64 { return m.quota / 100 * stopPercent }

func size(n int64) string { return humanize.IBytes(uint64(max(n, 0))) }

// newGuard refuses a trial that is sure to pass the budget or a member's limit.
func newGuard(cluster *memberList, demand backends.Demand, s *settings, halt func(error)) (*guard, error) {
	members := cluster.members
	var need int64
	if demand.Writes > 0 {
		each := footprint(demand.Bytes/demand.Writes + int64(len(s.prefix)))
		need = each * min(demand.Writes, 1<<62/each)
	}
	quota := slices.MinFunc(members, func(a, b *member) int { return cmp.Compare(a.quota, b.quota) }).quota
	g := &guard{
		members: members, halt: halt, budget: cmp.Or(s.budget, quota/budgetShare), earlier: demand.Spent.Of(cluster.name),
		seed: maphash.MakeSeed(), polls: make([][sizeLag]int64, len(members)), keys: map[uint64]bool{},
	}
	for _, m := range members {
		if m.first.DbSize >= m.limit() {
			return nil, fmt.Errorf("%s already holds %s, which is over %d%% of its quota of %s; %s",
				m.endpoint, size(m.first.DbSize), stopPercent, size(m.quota), freeSpace)
		}
		room := m.limit() - inUse(m.first)
		if need > room {
			return nil, fmt.Errorf("the trial would add about %s to the %s in use at %s, and pass %d%% of its quota of %s: "+
				"write less, or raise the quota; %s", size(need), size(inUse(m.first)), m.endpoint, stopPercent, size(m.quota), freeSpace)
		}
		g.room = append(g.room, room)
	}
	if g.earlier+need > g.budget {
		return nil, fmt.Errorf("the trial would add about %s, and %s", size(need), g.overBudget())
	}
	return g, nil
}

func (g *guard) overBudget() string {
	earlier := ""
	if g.earlier > 0 {
		earlier = ", of which earlier trials took " + size(g.earlier)
	}
	return fmt.Sprintf("pass the run's budget of %s%s. etcd keeps every revision until it is compacted, so by default a run may take "+
		"a tenth of the quota. Write less, or allow more with --etcd-budget SIZE", size(g.budget), earlier)
}

// admit counts a write that is about to be sent, and returns its footprint. If there is no room, it halts the trial.
func (g *guard) admit(key []byte, keySize, valueSize int) (charge int64, ok bool) {
	charge, hash := footprint(int64(keySize+valueSize)), maphash.Bytes(g.seed, key)
	g.mu.Lock()
	defer g.mu.Unlock()
	reserved := g.reserved
	if !g.keys[hash] {
		reserved += footprint(int64(keySize))
	}
	g.largest = max(g.largest, charge)
	total := g.sent + charge + reserved
	for i, room := range g.room {
		if total+slackRecords*g.largest > room {
			g.haltAt(g.members[i])
			return 0, false
		}
	}
	if g.earlier+total > g.budget {
		g.halt(errors.New("stopped, since more writes would " + g.overBudget()))
		return 0, false
	}
	g.sent, g.reserved, g.keys[hash] = g.sent+charge, reserved, true
	return charge, true
}

// release notes the end of a write. One that certainly stored nothing gives its charge back.
func (g *guard) release(charge int64, stored bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if stored {
		g.ended += charge
	} else {
		g.sent -= charge
	}
}

// spent is what the run has taken, once the trial's keys are deleted.
func (g *guard) spent() int64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.earlier + g.sent + g.reserved
}

func (g *guard) haltAt(m *member) {
	g.halt(fmt.Errorf("stopped, since more writes would take %s past %d%% of its quota of %s: "+
		"write less, or raise the quota; %s", m.endpoint, stopPercent, size(m.quota), freeSpace))
}

// correct adjusts the estimates by what a member reports. A member that is down keeps the room that it had, since it
// will apply the same writes when it is back.
func (g *guard) correct(i int, status *pb.StatusResponse) {
	m := g.members[i]
	if err := m.alarm(status); err != nil {
		g.halt(err)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	ended := &g.polls[i]
	// Either bound would do. The first is the tighter under a heavy load, the second after a compaction.
	g.room[i] = m.limit() - min(inUse(m.first), inUse(status)-ended[0])
	if status.DbSize >= m.limit() || inUse(status)+g.reserved >= m.limit() {
		g.haltAt(m)
	}
	copy(ended[:], ended[1:])
	ended[sizeLag-1] = g.ended
}

// guarded is a client whose writes pass the guard. A request that halts the trial gets no reply, so that the trial
// ends with the reason for the halt and not with a refused write.
type guarded struct {
	*client
	system *system
}

func (g guarded) Do(ctx context.Context, call *backends.Call) (reply backends.Reply, err error) {
	s := g.system
	var charge int64
	if call.Writes() {
		admitted := false
		if !s.halted.Load() {
			charge, admitted = s.guard.admit(call.Key, len(s.prefix)+len(call.Key), len(call.Value))
		}
		if !admitted {
			<-ctx.Done()
			return reply, ctx.Err()
		}
	}
	reply, err = g.client.Do(ctx, call)
	if call.Writes() {
		lostSwap := err == nil && call.Op == backends.CAS && !reply.Swapped
		s.guard.release(charge, !lostSwap && (err == nil || !refused(err)))
	}
	if err != nil && hintFor(err) != "" {
		s.stop(fmt.Errorf("etcd refuses the load: %w", explain(err)))
		<-ctx.Done()
	}
	return reply, err
}
