package logstore

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/raftbench/raftbench/internal/disk"
)

func mustOpenShared(t testing.TB, dir string, opts Options) *Shared {
	t.Helper()
	s, err := OpenShared(dir, opts)
	must(t, err)
	return s
}

func commitShared(t testing.TB, s *Shared, changes ...Change) {
	t.Helper()
	must(t, s.Append(changes))
	must(t, s.Sync())
	for s.WantsReclaim() {
		must(t, s.Reclaim())
	}
}

// groupModel is one group's log, kept the naive way.
type groupModel struct {
	model
	base uint64
}

func newGroupModel() groupModel {
	return groupModel{model: model{next: 1, entries: map[uint64]string{}}}
}

func recoverGroup(g *GroupLog) (model, error) {
	m := newGroupModel().model
	found, err := g.Recover(func(_ Meta, b Batch) error {
		m = m.after(b, entriesOf(EntryBatch{Count: b.Count, Data: b.Data[0]}))
		return nil
	})
	if m.state = found.State; err == nil && m.next != found.Next {
		err = fmt.Errorf("replayed up to %d, but the log goes on at %d", m.next, found.Next)
	}
	return m, err
}

// matches allows compacted entries to be missing, and nothing else to differ.
func (m groupModel) matches(found model) bool {
	for i, e := range m.entries {
		if i > m.base && found.entries[i] != e {
			return false
		}
	}
	for i, e := range found.entries {
		if m.entries[i] != e {
			return false
		}
	}
	return found.state == m.state && found.next == m.next
}

const crashGroups = 4

type sharedCrashTest struct {
	rng       *rand.Rand
	fs        disk.Mem
	log       *Shared
	possible  [][crashGroups]groupModel // the last synced, and each since
	serial    int
	rewritten uint64
}

// change draws a change of one group. Group 0 seldom compacts, so its entries have to be moved.
func (c *sharedCrashTest) change(id int, m groupModel) (Change, groupModel) {
	ch := Change{Group: c.log.Group(uint64(id)), Batch: Batch{First: m.next}}
	switch roll := c.rng.IntN(20); {
	case roll < 2:
		ch.Batch = Batch{State: State{Term: m.state.Term + 1, Vote: c.rng.Uint64N(9)}}
	case roll < 5:
		ch.First -= c.rng.Uint64N(min(m.next-m.base, 6))
	case roll == 5 && id > 0:
		ch.Batch = Batch{Reset: true, First: m.base + 1 + c.rng.Uint64N(20)}
		m.base = ch.First - 1
	}
	var entries []string
	for n := c.rng.IntN(4); n > 0 && ch.First != 0; n-- {
		c.serial++
		entries = append(entries, fmt.Sprint(c.serial, strings.Repeat(".", c.rng.IntN(1<<c.rng.IntN(7+id)))))
	}
	ch.Count, ch.Data = len(entries), batch(0, entries...).Data
	m.model = m.after(ch.Batch, entries)
	if c.rng.IntN(10) <= 2*id {
		ch.Compact = m.next - 1 - c.rng.Uint64N(min(m.next-m.base, 4))
		m.base = ch.Compact
		maps.DeleteFunc(m.entries, func(i uint64, _ string) bool { return i+4 < m.base }) // no record is longer
	}
	return ch, m
}

func (c *sharedCrashTest) step() error {
	now := c.possible[len(c.possible)-1]
	switch roll := c.rng.IntN(10); {
	case roll < 2:
		err := c.log.Sync()
		if err == nil {
			c.possible = c.possible[len(c.possible)-1:]
		}
		return err
	case roll < 5:
		return c.log.Reclaim()
	case roll < 6:
		id := c.rng.IntN(crashGroups)
		m := now[id]
		index := m.base + 1 + c.rng.Uint64N(m.next-m.base)
		b, err := c.log.Group(uint64(id)).Read(index)
		if errors.Is(err, ErrNoEntry) && index == m.next {
			return nil
		}
		if err == nil && entriesOf(b)[index-b.First] != m.entries[index] {
			return fmt.Errorf("entry %d of group %d was read back wrong", index, id)
		}
		return err
	}
	var changes []Change
	for id := range now {
		if c.rng.IntN(40) <= id*id*id { // the low groups are quiet
			var ch Change
			ch, now[id] = c.change(id, now[id])
			changes = append(changes, ch)
		}
	}
	c.possible = append(c.possible, now)
	return c.log.Append(changes)
}

// life opens the store and uses it until the disk fails, which may be during OpenShared.
func (c *sharedCrashTest) life(opts Options) (err error) {
	c.fs.FailAfter(c.rng.IntN(8 << c.rng.IntN(8)))
	if c.log, err = OpenShared(testDir, opts); err != nil {
		return err
	}
	for id := range crashGroups {
		found, err := recoverGroup(c.log.Group(uint64(id)))
		if err != nil {
			return err
		}
		c.possible = slices.DeleteFunc(c.possible, func(m [crashGroups]groupModel) bool {
			return !m[id].matches(found) || m[id].base != c.log.Group(uint64(id)).base
		})
		if len(c.possible) == 0 {
			return fmt.Errorf("group %d recovered %+v, which fits no state since the last sync", id, found)
		}
	}
	c.possible = c.possible[len(c.possible)-1:]
	for err == nil {
		err = c.step()
	}
	c.rewritten += c.log.Rewritten()
	return err
}

// crashShared returns the first violation that a seed finds, and how many records were rewritten.
func crashShared(seed uint64, bug Bug) (uint64, error) {
	c := &sharedCrashTest{rng: rand.New(rand.NewPCG(seed, 0)), possible: make([][crashGroups]groupModel, 1)}
	for id := range crashGroups {
		c.possible[0][id] = newGroupModel()
	}
	opts := Options{FS: &c.fs, SegmentBytes: block << c.rng.IntN(4), Inline: true, Bug: bug}
	for life := range 20 {
		if err := c.life(opts); !errors.Is(err, disk.ErrFailed) {
			return 0, fmt.Errorf("seed %d, life %d: %w", seed, life, err)
		}
		if c.rng.IntN(4) == 0 {
			c.fs.Kill()
		} else {
			c.fs.PowerLoss(c.rng)
		}
	}
	return c.rewritten, nil
}

func TestACrashOfASharedLogKeepsOnePrefixForAllGroups(t *testing.T) {
	total := uint64(0)
	for seed := range uint64(80) {
		rewritten, err := crashShared(seed, NoBug)
		must(t, err)
		total += rewritten
	}
	if total < 1000 {
		t.Errorf("only %d records were rewritten", total)
	}
}

func TestTheCrashTestFindsAFaultyRewrite(t *testing.T) {
	for _, bug := range []Bug{BugRewriteWithoutVote, BugDropWithoutRewrite} {
		var err error
		for seed := uint64(0); seed < 120 && err == nil; seed++ {
			_, err = crashShared(seed, bug)
		}
		if err == nil {
			t.Errorf("bug %d went unnoticed", bug)
		}
	}
}

func TestManyGroupsCostOneWriteAndOneSync(t *testing.T) {
	m := &meter{FS: &disk.Mem{}}
	s := mustOpenShared(t, testDir, Options{FS: m, SegmentBytes: 64 << 10, Inline: true})
	var changes []Change
	for id := range uint64(100) {
		changes = append(changes, Change{Group: s.Group(id), Batch: batch(1, "a", "b")})
	}
	m.writes, m.syncs = 0, 0
	commitShared(t, s, changes...)
	if m.writes != 1 || m.syncs != 1 {
		t.Errorf("%d writes and %d syncs", m.writes, m.syncs)
	}
}

func TestAQuietGroupDoesNotPinTheLog(t *testing.T) {
	fs := &disk.Mem{}
	s := mustOpenShared(t, testDir, tiny(fs))
	quiet := batch(1, "a", "b")
	quiet.State = State{Term: 3, Vote: 2}
	commitShared(t, s, Change{Group: s.Group(7), Batch: quiet}, Change{Group: s.Group(8), Batch: Batch{State: State{Term: 4, Vote: 1}}})
	for i := uint64(1); i <= 1000; i++ {
		commitShared(t, s, Change{Group: s.Group(1), Batch: batch(i, strings.Repeat("x", 400)), Compact: i - 1})
		if n := count(t, fs, extSegment); n > 12 {
			t.Fatalf("%d segments after %d writes", n, i)
		}
	}
	if n := s.Rewritten(); n == 0 || n > 150 {
		t.Errorf("%d records were rewritten", n)
	}
	fs.PowerLoss(nil)
	s = mustOpenShared(t, testDir, tiny(fs))
	for id, want := range map[uint64]model{7: {quiet.State, 3, map[uint64]string{1: "a", 2: "b"}}, 8: {State{Term: 4, Vote: 1}, 1, nil}} {
		if got, err := recoverGroup(s.Group(id)); err != nil || !(groupModel{model: want}).matches(got) {
			t.Errorf("group %d recovered %+v, %v", id, got, err)
		}
	}
}

func TestALogThatIsAllLiveIsNotRewritten(t *testing.T) {
	s := mustOpenShared(t, testDir, tiny(&disk.Mem{}))
	for i := uint64(1); i <= 500; i++ {
		commitShared(t, s, Change{Group: s.Group(1), Batch: batch(i, "x")}, Change{Group: s.Group(2), Batch: batch(i, "y")})
	}
	if n := s.Rewritten(); n != 0 {
		t.Errorf("%d records were rewritten", n)
	}
}

func TestReadsAndAppendsGoOnWhileRecordsAreMoved(t *testing.T) {
	s := mustOpenShared(t, t.TempDir(), Options{SegmentBytes: 16 << 10, NoSync: true})
	commitShared(t, s, Change{Group: s.Group(1), Batch: batch(1, "quiet")})
	var others sync.WaitGroup
	done := make(chan struct{})
	others.Go(func() {
		defer close(done)
		for i := uint64(1); s.Rewritten() < 10; i++ {
			if err := s.Append([]Change{{Group: s.Group(2), Batch: batch(i, strings.Repeat("x", 2000)), Compact: i - 1}}); err != nil || t.Failed() {
				t.Error(err)
				return
			}
		}
	})
	for _, work := range []func() error{s.Reclaim, func() error {
		b, err := s.Group(1).Read(1)
		if err == nil && entriesOf(b)[0] != "quiet" {
			err = fmt.Errorf("read %q", b.Data)
		}
		return err
	}} {
		others.Go(func() {
			for {
				select {
				case <-done:
					return
				default:
				}
				if err := work(); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	others.Wait()
	must(t, s.Close())
}

func TestEachGroupHasSnapshotsOfItsOwn(t *testing.T) {
	fs := &disk.Mem{}
	s := mustOpenShared(t, testDir, tiny(fs))
	for _, save := range []struct{ group, index uint64 }{{1, 5}, {2, 5}, {1, 9}} {
		snaps := s.Group(save.group).Snapshots()
		_, err := snaps.Save(Meta{Index: save.index, Term: 1}, payload(fmt.Append(nil, save)))
		must(t, errors.Join(err, snaps.Prune(save.index)))
	}
	unfinished := s.Group(1).Snapshots().folder.path(1, extNewSnap)
	store(t, fs, unfinished, nil)
	fs.Kill()
	s = mustOpenShared(t, testDir, tiny(fs))
	for group, want := range map[uint64]string{1: "{1 9}", 2: "{2 5}"} {
		found, err := s.Group(group).Recover(nil)
		must(t, err)
		snap, err := s.Group(group).Snapshots().Open(found.Snapshot.Index)
		must(t, err)
		if got, err := io.ReadAll(snap); string(got) != want {
			t.Errorf("group %d has %q, %v", group, got, err)
		}
	}
	names, err := fs.List(testDir)
	if n := strings.Count(strings.Join(names, " "), extSnapshot); err != nil || n != 2 {
		t.Errorf("the folder holds %v", names)
	}

	must(t, s.Close())
	for _, name := range names {
		if strings.HasSuffix(name, extSegment) {
			must(t, fs.Remove(testDir+"/"+name))
		}
	}
	if _, err := OpenShared(testDir, tiny(fs)); !errors.As(err, new(*CorruptError)) {
		t.Errorf("snapshots with no log gave %v", err)
	}
}

func TestDamageToASyncedRecordIsReported(t *testing.T) {
	fs := &disk.Mem{}
	s := mustOpenShared(t, testDir, tiny(fs))
	for i := uint64(1); i <= 3; i++ {
		commitShared(t, s, Change{Group: s.Group(1), Batch: batch(i, strings.Repeat("x", 300))})
	}
	flip(t, fs, pathOf(1, extSegment), block+200)
	if _, err := s.Group(1).Read(1); !errors.As(err, new(*CorruptError)) {
		t.Errorf("Read gave %v", err)
	}
	fs.Kill()
	if _, err := OpenShared(testDir, tiny(fs)); !errors.As(err, new(*CorruptError)) {
		t.Errorf("OpenShared gave %v", err)
	}
}

func TestAFolderOfTheOtherKindIsRefusedAndLeftWhole(t *testing.T) {
	fs := &disk.Mem{}
	single, _ := mustOpen(t, "single", tiny(fs))
	commit(t, single, batch(1, "a"))
	shared := mustOpenShared(t, "shared", tiny(fs))
	commitShared(t, shared, Change{Group: shared.Group(3), Batch: batch(1, "b")})
	must(t, errors.Join(single.Close(), shared.Close()))

	if _, err := OpenShared("single", tiny(fs)); err == nil || !strings.Contains(err.Error(), "a single Raft group") {
		t.Errorf("OpenShared gave %v", err)
	}
	if _, _, err := Open("shared", tiny(fs)); err == nil || !strings.Contains(err.Error(), "many Raft groups") {
		t.Errorf("Open gave %v", err)
	}
	_, found := mustOpen(t, "single", tiny(fs))
	wantEntries(t, found, "a")
	if ids := mustOpenShared(t, "shared", tiny(fs)).Groups(); !slices.Equal(ids, []uint64{3}) {
		t.Errorf("the groups are %v", ids)
	}
}

func TestAChangeThatDoesNotFitItsGroupIsRefused(t *testing.T) {
	s := mustOpenShared(t, testDir, tiny(&disk.Mem{}))
	g := s.Group(1)
	commitShared(t, s, Change{Group: g, Batch: batch(1, "a", "b", "c"), Compact: 2})
	for _, b := range []Batch{batch(5, "gap"), batch(2, "compacted"), batch(0, "nowhere"), {Reset: true}, {First: 4, Count: -1}} {
		if s.Append([]Change{{Group: g, Batch: b}}) == nil {
			t.Errorf("%+v was taken", b)
		}
	}
	commitShared(t, s, Change{Group: g, Batch: batch(4, "d")})
}
