package replica

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/raftbench/raftbench/custom/internal/core"
	"github.com/raftbench/raftbench/internal/disk"
	"github.com/raftbench/raftbench/internal/logstore"
)

var members = core.Membership{{ID: 1, Voter: true}, {ID: 2, Voter: true}}

func tryOpen(fs *disk.Mem) (*Replica, error) {
	cfg := core.Config{
		ID: 2, InitialMembers: members, Heartbeat: 1, ElectionMin: time.Hour, ElectionMax: time.Hour, MaxAppendBytes: 8, CacheBytes: 1,
	}
	return Open("raft", cfg, logstore.Options{FS: fs, SegmentBytes: 4096, Inline: true}, 0)
}

func open(t testing.TB, fs *disk.Mem) *Replica {
	t.Helper()
	r, err := tryOpen(fs)
	must(t, err)
	return r
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// receive gives r an append from the leader of a term, which follows the entry at index and commits nothing.
func receive(r *Replica, term, index uint64, cmds ...string) {
	batch := core.EntryBatch{First: index + 1, Count: uint64(len(cmds)), Term: term, Kind: core.KindCommand}
	for _, cmd := range cmds {
		batch.Data = core.AppendEntry(batch.Data, []byte(cmd))
	}
	r.Step(0, &core.Message{Type: core.MsgAppend, From: 1, To: 2, Term: term, Index: index, LogTerm: r.TermAt(index), Entries: []core.EntryBatch{batch}})
}

func persist(t testing.TB, r *Replica) {
	t.Helper()
	must(t, r.Persist(r.NextWrite()))
	r.Saved(0)
}

// contents commits r's whole log, and returns what its state machine would be given.
func contents(t *testing.T, r *Replica) string {
	t.Helper()
	s := r.Status()
	r.Step(0, &core.Message{Type: core.MsgAppend, From: 1, To: 2, Term: s.Term, Index: s.Last, LogTerm: r.TermAt(s.Last), Commit: s.Last})
	var text bytes.Buffer
	for a := r.NextApply(); a != nil; a = r.NextApply() {
		if a.Restore.Index != 0 {
			file, err := r.OpenSnapshot(a.Restore.Index)
			must(t, err)
			_, err = text.ReadFrom(file)
			must(t, errors.Join(err, file.Close()))
		}
		for _, batch := range a.Entries {
			for rest := batch.Data; len(rest) > 0; {
				var entry []byte
				entry, rest = core.NextEntry(rest)
				text.Write(entry)
			}
		}
		r.Applied()
	}
	must(t, r.Err())
	return text.String()
}

func TestRule1WhatWasPersistedSurvivesALossOfPower(t *testing.T) {
	for seed := range uint64(20) {
		fs := new(disk.Mem)
		r := open(t, fs)
		receive(r, 1, 0, "one ", "two ", "lost ", "lost ")
		persist(t, r)
		receive(r, 2, 2, "three ", "four")
		persist(t, r)
		r.Step(0, &core.Message{Type: core.MsgVote, From: 1, To: 2, Term: 3, Index: 4, LogTerm: 2, Transfer: true})
		persist(t, r)
		fs.PowerLoss(rand.New(rand.NewPCG(seed, 0)))
		r = open(t, fs)
		if state, text := r.Status().State, contents(t, r); state != (core.State{Term: 3, Vote: 1}) || text != "one two three four" {
			t.Fatalf("recovered %+v and %q", state, text)
		}
	}
}

// shipment is a stream that carries a snapshot at index 2 of term 5.
func shipment(t testing.TB) []byte {
	sender := open(t, new(disk.Mem))
	must(t, sender.SaveSnapshot(core.Snapshot{Index: 2, Term: 5, Membership: members}, strings.NewReader("state ").WriteTo))
	file, err := sender.OpenSnapshot(2)
	must(t, err)
	var stream bytes.Buffer
	must(t, SendSnapshot(&stream, &core.Message{From: 1, To: 2, Term: 5}, file))
	return stream.Bytes()
}

func TestRule16ACrashJustAfterASnapshotArrivesStillDropsAConflictingLog(t *testing.T) {
	fs := new(disk.Mem)
	r := open(t, fs)
	receive(r, 1, 0, "lost ", "lost ", "lost ")
	persist(t, r)
	_, err := r.ReceiveSnapshot(bytes.NewReader(shipment(t)))
	must(t, err)
	fs.Kill()

	r = open(t, fs)
	if s := r.Status(); s.Last != 2 || s.Term != 5 {
		t.Fatalf("recovered %+v", s)
	}
	receive(r, 5, 2, "and more")
	persist(t, r)
	fs.Kill()
	if text := contents(t, open(t, fs)); text != "state and more" {
		t.Fatalf("recovered %q", text)
	}
}

// damage flips a bit of the stored text.
func damage(t *testing.T, fs *disk.Mem, text string) {
	names, err := fs.List("raft")
	must(t, err)
	for _, name := range names {
		file, err := fs.Open("raft/" + name)
		must(t, err)
		data, err := io.ReadAll(io.NewSectionReader(file, 0, 1<<20))
		must(t, err)
		if at := bytes.Index(data, []byte(text)); at >= 0 {
			_, err = file.WriteAt([]byte{data[at] ^ 1}, int64(at))
			must(t, err)
			return
		}
	}
	t.Fatalf("%q is not stored", text)
}

func TestRule20ABadBatchIsCutOnlyIfItWasNeverKnownToBeSynced(t *testing.T) {
	for _, bad := range []string{"first", "second"} {
		fs := new(disk.Mem)
		r := open(t, fs)
		// The second batch is too large to share a block, which would leave another copy of the first.
		for i, cmd := range []string{"first", "second" + strings.Repeat(".", disk.MemBlockBytes)} {
			receive(r, 1, uint64(i), cmd)
			persist(t, r)
		}
		fs.Kill()
		damage(t, fs, bad)
		r, err := tryOpen(fs)
		switch {
		case bad == "first" && !errors.As(err, new(*logstore.CorruptError)):
			t.Fatalf("damage before the last batch gave %v", err)
		case bad == "second" && (err != nil || !r.Torn || contents(t, r) != "first"):
			t.Fatalf("a torn tail was not cut: %v", err)
		}
	}
}

func TestRule21AFailedWriteOrSyncIsReported(t *testing.T) {
	for successes := range 2 {
		fs := new(disk.Mem)
		r := open(t, fs)
		receive(r, 1, 0, "a")
		fs.FailAfter(successes)
		if err := r.Persist(r.NextWrite()); !errors.Is(err, disk.ErrFailed) {
			t.Fatalf("after %d good calls: %v", successes, err)
		}
	}
}

func FuzzReceiveSnapshot(f *testing.F) {
	whole := shipment(f)
	for size := range len(whole) + 1 {
		f.Add(whole[:size])
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		fs := new(disk.Mem)
		m, err := open(t, fs).ReceiveSnapshot(bytes.NewReader(stream))
		if err == nil && len(stream) < len(whole) && bytes.HasPrefix(whole, stream) {
			t.Fatal("part of a snapshot was accepted")
		}
		fs.Kill()
		if got := open(t, fs).Snapshot().Index; got != m.Index {
			t.Fatalf("snapshot %d is stored after receiving %d with error %v", got, m.Index, err)
		}
	})
}

func FuzzDecodeBatch(f *testing.F) {
	batch := core.EntryBatch{Count: 2, Term: 1, Kind: core.KindCommand, Data: []byte{1, 'a', 1, 'b'}}
	f.Add(uint64(1), uint16(1), append(core.AppendBatchHeader(nil, batch), batch.Data...))
	f.Fuzz(func(t *testing.T, first uint64, count uint16, data []byte) {
		entries, err := decodeStored(nil, logstore.EntryBatch{First: first, Count: int(count) + 1, Data: data})
		if err == nil && (entries[0].First != first || entries[len(entries)-1].Last() != first+uint64(count)) {
			t.Fatalf("%d entries from %d gave %+v", count+1, first, entries)
		}
	})
}

func TestADeferredReadNeverBlocksTheCoreAndAFailedOneIsReported(t *testing.T) {
	for _, damaged := range []bool{false, true} {
		fs := new(disk.Mem)
		r := open(t, fs)
		r.DeferReads = true
		receive(r, 1, 0, "evicted ")
		receive(r, 1, 1, "and ")
		receive(r, 1, 2, "cached")
		persist(t, r)
		if text := contents(t, r); text != "" || r.WantsApply() {
			t.Fatalf("applied %q before the read", text)
		}
		if damaged {
			damage(t, fs, "evicted")
		}
		f := r.NextFetch()
		r.Load(f)
		if err := r.Fetched(f); (err != nil) != damaged {
			t.Fatalf("with damage %v: %v", damaged, err)
		}
		if !damaged && contents(t, r) != "evicted and cached" {
			t.Fatal("the entries that were read back were not applied")
		}
	}
}
