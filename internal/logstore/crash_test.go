package logstore

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/raftbench/raftbench/internal/disk"
)

// model is a log kept the naive way.
type model struct {
	state   State
	next    uint64
	entries map[uint64]string
}

func (m model) after(b Batch, entries []string) model {
	m.entries = maps.Clone(m.entries)
	if b.State != (State{}) {
		m.state = b.State
	}
	if b.First != 0 {
		maps.DeleteFunc(m.entries, func(i uint64, _ string) bool { return b.Reset || i >= b.First })
		for i, e := range entries {
			m.entries[b.First+uint64(i)] = e
		}
		m.next = b.First + uint64(len(entries))
	}
	return m
}

// matches allows entries up to compacted to be missing, and nothing else to differ.
func (m model) matches(found Recovered, compacted uint64) bool {
	entries := entriesOf(found.Entries...)
	first := found.Next - uint64(len(entries))
	if found.State != m.state || found.Next != m.next || len(entries) > 0 && found.Entries[0].First != first {
		return false
	}
	for i, e := range entries {
		if m.entries[first+uint64(i)] != e {
			return false
		}
	}
	return first-1 <= compacted || m.entries[first-1] == ""
}

type crashTest struct {
	rng       *rand.Rand
	fs        disk.Mem
	log       *Log
	possible  []model // the last synced one, and each since
	compacted uint64
	serial    int
	torn      int
}

func (c *crashTest) step() error {
	now := c.possible[len(c.possible)-1]
	b := Batch{First: now.next}
	switch roll := c.rng.IntN(20); {
	case roll < 6:
		err := c.log.Sync()
		if err == nil {
			c.possible = []model{now}
		}
		return err
	case roll < 8:
		c.compacted = max(c.compacted, c.rng.Uint64N(now.next))
		return c.log.Compact(c.compacted)
	case roll < 10:
		return c.read(now)
	case roll < 12:
		b = Batch{State: State{Term: now.state.Term + 1, Vote: c.rng.Uint64N(3)}}
	case roll < 14 && now.entries[now.next-1] != "" && now.next-1 > c.compacted:
		for b.First--; b.First-1 > c.compacted && now.entries[b.First-1] != "" && c.rng.IntN(6) > 0; {
			b.First--
		}
	case roll == 14:
		b = Batch{Reset: true, First: c.compacted + 1 + c.rng.Uint64N(20)}
	}
	var entries []string
	for n := c.rng.IntN(4); n > 0 && b.First != 0; n-- {
		c.serial++
		entries = append(entries, fmt.Sprint(c.serial, strings.Repeat(".", c.rng.IntN(1<<c.rng.IntN(10)))))
	}
	b.Count, b.Data = len(entries), batch(0, entries...).Data
	c.possible = append(c.possible, now.after(b, entries))
	return c.log.Append(b)
}

func (c *crashTest) read(now model) error {
	index := 1 + c.rng.Uint64N(now.next)
	run, err := c.log.Read(index)
	if errors.Is(err, ErrNoEntry) && (index <= c.compacted || now.entries[index] == "") {
		return nil
	}
	if err == nil && entriesOf(run)[index-run.First] != now.entries[index] {
		return fmt.Errorf("entry %d was read back wrong", index)
	}
	return err
}

// life opens the store and uses it until the disk fails, which may be during Open.
func (c *crashTest) life(opts Options) error {
	c.fs.FailAfter(c.rng.IntN(1 << c.rng.IntN(8)))
	replayed := model{next: 1, entries: map[uint64]string{}}
	if c.rng.IntN(2) == 0 {
		opts.Replay = func(_ Meta, b Batch) error {
			replayed = replayed.after(b, entriesOf(EntryBatch{Count: b.Count, Data: b.Data[0]}))
			return nil
		}
	}
	log, found, err := Open(testDir, opts)
	if err != nil {
		return err
	}
	for _, i := range slices.Sorted(maps.Keys(replayed.entries)) {
		found.Entries = append(found.Entries, EntryBatch{First: i, Count: 1, Data: slices.Concat(batch(i, replayed.entries[i]).Data...)})
	}
	if found.Torn {
		c.torn++
	}
	var now []model
	for _, m := range c.possible {
		if m.matches(found, c.compacted) {
			now = []model{m}
		}
	}
	if now == nil {
		return fmt.Errorf("recovered %+v, which is none of %+v", found, c.possible)
	}
	c.log, c.possible = log, now
	// A Reset or truncation that was lost may have been all that allowed a compaction.
	c.compacted = min(c.compacted, found.Next-1)
	for i := range now[0].entries {
		if len(found.Entries) == 0 || i < found.Entries[0].First {
			delete(now[0].entries, i)
		}
	}
	for err == nil {
		err = c.step()
	}
	return err
}

func TestACrashAtAnyPointKeepsAPrefixThatHoldsAllThatWasSynced(t *testing.T) {
	torn, garbled := 0, 0
	for seed := range uint64(400) {
		c := &crashTest{rng: rand.New(rand.NewPCG(seed, 0)), possible: []model{{next: 1, entries: map[uint64]string{}}}}
		opts := Options{FS: &c.fs, SegmentBytes: block << c.rng.IntN(5), Inline: true}
		for life := range 30 {
			if err := c.life(opts); !errors.Is(err, disk.ErrFailed) {
				t.Fatalf("seed %d, life %d: %v", seed, life, err)
			}
			if c.rng.IntN(4) == 0 {
				c.fs.Kill()
			} else if c.fs.PowerLoss(c.rng) {
				garbled++
			}
		}
		torn += c.torn
	}
	if torn < 100 || garbled < 100 {
		t.Errorf("only %d recoveries met a torn tail, and %d a block of garbage", torn, garbled)
	}
}
