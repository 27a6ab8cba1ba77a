package logstore

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/raftbench/raftbench/internal/disk"
)

func snapshotsOn(t testing.TB, fs disk.FS) *Snapshots {
	l, _ := mustOpen(t, testDir, tiny(fs))
	return l.Snapshots()
}

func noise(size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}

// sent returns a snapshot as it goes over the network.
func sent(t testing.TB, meta Meta, state []byte) []byte {
	s := snapshotsOn(t, &disk.Mem{})
	size, err := s.Save(meta, payload(state))
	must(t, err)
	snap, err := s.Open(meta.Index)
	must(t, err)
	var wire bytes.Buffer
	must(t, snap.Send(&wire))
	if int64(wire.Len()) != size || snap.Size != size {
		t.Fatalf("saved %d bytes, opened %d and sent %d", size, snap.Size, wire.Len())
	}
	return wire.Bytes()
}

func load(s *Snapshots, index uint64) (Meta, []byte, error) {
	snap, err := s.Open(index)
	if err != nil {
		return Meta{}, nil, err
	}
	defer snap.Close()
	state, err := io.ReadAll(snap)
	return snap.Meta, state, err
}

func TestASnapshotHoldsItsIndexTermConfigurationAndState(t *testing.T) {
	meta := Meta{Index: 9, Term: 4, Config: []byte("1,2,3")}
	for _, size := range []int{0, 1, chunkBytes - 1, chunkBytes, chunkBytes + 1, 3 * chunkBytes} {
		fs := &disk.Mem{}
		wire := bytes.NewBuffer(append(sent(t, meta, noise(size)), "more"...))
		_, _, err := snapshotsOn(t, fs).Receive(wire)
		must(t, err)
		fs.PowerLoss(nil)
		l, found := mustOpen(t, testDir, tiny(fs))
		got, state, err := load(l.Snapshots(), found.Snapshot.Index)
		if err != nil || !reflect.DeepEqual(got, meta) || !bytes.Equal(state, noise(size)) || wire.String() != "more" {
			t.Errorf("%d bytes came back as %+v and %d bytes, leaving %q: %v", size, got, len(state), wire, err)
		}
	}
}

func TestADamagedOrShortSnapshotIsNeverAccepted(t *testing.T) {
	whole := sent(t, Meta{Index: 9, Term: 4, Config: []byte("1,2,3")}, noise(100))
	fs := &disk.Mem{}
	s := snapshotsOn(t, fs)
	for at := range whole {
		flipped := bytes.Clone(whole)
		flipped[at] ^= 1
		for _, bad := range [][]byte{whole[:at], flipped} {
			if _, _, err := s.Receive(bytes.NewReader(bad)); err == nil || count(t, fs, extSnapshot)+count(t, fs, extNewSnap) > 0 {
				t.Fatalf("damage at byte %d was received, or left a file: %v", at, err)
			}
			store(t, fs, pathOf(9, extSnapshot), bad)
			if _, _, err := load(s, 9); err == nil {
				t.Fatalf("damage at byte %d was loaded", at)
			}
			must(t, fs.Remove(pathOf(9, extSnapshot)))
		}
	}
}

func TestSnapshotChunksCannotChangePlaces(t *testing.T) {
	b := sent(t, Meta{Index: 1}, noise(2*chunkBytes))
	const start, frame = preambleBytes + frameHeaderBytes + metaBytes, frameHeaderBytes + chunkBytes
	swapped := bytes.Join([][]byte{b[:start], b[start+frame:][:frame], b[start:][:frame], b[start+2*frame:]}, nil)
	if _, _, err := snapshotsOn(t, &disk.Mem{}).Receive(bytes.NewReader(swapped)); err == nil {
		t.Error("accepted")
	}
}

func TestACrashLeavesTheOldSnapshotOrTheWholeNewOne(t *testing.T) {
	for seed := range uint64(200) {
		fs := &disk.Mem{}
		s := snapshotsOn(t, fs)
		_, err := s.Save(Meta{Index: 1}, payload(noise(100)))
		must(t, err)
		fs.FailAfter(int(seed % 8))
		_, err = s.Save(Meta{Index: 2}, payload(noise(200)))
		saved := err == nil
		if saved {
			_ = s.Prune(2) // the disk may fail here too
		}
		fs.PowerLoss(rand.New(rand.NewPCG(seed, 0)))
		l, found := mustOpen(t, testDir, tiny(fs))
		index := found.Snapshot.Index
		_, state, err := load(l.Snapshots(), index)
		if err != nil || saved && index != 2 || !bytes.Equal(state, noise(100*int(index))) || count(t, fs, extNewSnap) > 0 {
			t.Fatalf("seed %d: saved %v, found snapshot %d: %v", seed, saved, index, err)
		}
	}
}

func TestOlderSnapshotsAreDeletedButStayReadableWhileOpen(t *testing.T) {
	l, _ := mustOpen(t, t.TempDir(), Options{SegmentBytes: 4096})
	defer l.Close()
	s := l.Snapshots()
	for index := range uint64(3) {
		_, err := s.Save(Meta{Index: index + 1}, payload(noise(10)))
		must(t, err)
	}
	old, err := s.Open(1)
	must(t, err)
	defer old.Close()
	must(t, s.Prune(3))
	if state, err := io.ReadAll(old); err != nil || !bytes.Equal(state, noise(10)) {
		t.Errorf("reading an open, deleted snapshot: %v", err)
	}
	if _, _, err := load(s, 2); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("snapshot 2: %v", err)
	}
	_, _, err = load(s, 3)
	must(t, err)
}

// bigState differs for each index, and grows and shrinks from one to the next.
func bigState(index uint64) []byte {
	return bytes.Repeat([]byte{byte(index)}, minSpareBytes+int(index*7919%3)*chunkBytes/2+int(index))
}

func TestALargeSnapshotsFileIsReusedUnlessItIsOpen(t *testing.T) {
	for _, files := range []disk.FS{&disk.Mem{}, disk.OS{}} {
		dir := t.TempDir()
		l, _ := mustOpen(t, dir, tiny(files))
		s := l.Snapshots()
		var open *Snapshot
		for index := uint64(1); index <= 6; index++ {
			size, err := s.Save(Meta{Index: index}, payload(bigState(index)))
			must(t, errors.Join(err, s.Prune(index)))
			snap, err := s.Open(index)
			must(t, err)
			if index == 3 {
				open = snap
			} else if state, err := io.ReadAll(snap); errors.Join(err, snap.Close()) != nil || snap.Size != size || !bytes.Equal(state, bigState(index)) {
				t.Errorf("%T: snapshot %d of %d bytes came back as %d: %v", files, index, size, snap.Size, err)
			}
			names, err := folder{fs: files, dir: dir}.list()
			if spares := len(names[extNewSnap]); err != nil || len(names[extSnapshot]) != 1 || spares > 1 || (spares == 0) != (index == 1 || index == 4) {
				t.Errorf("%T: after snapshot %d the folder has %v: %v", files, index, names, err)
			}
		}
		if state, err := io.ReadAll(open); err != nil || !bytes.Equal(state, bigState(3)) {
			t.Errorf("%T: a snapshot changed while it was open: %v", files, err)
		}
		must(t, errors.Join(open.Close(), l.Close()))
	}
}

func TestACrashWhileAFileIsReusedLeavesOnlyWholeSnapshots(t *testing.T) {
	saved := uint64(0)
	for seed := uint64(0); saved < 3; seed++ {
		fs := &disk.Mem{}
		s := snapshotsOn(t, fs)
		for saved = 0; saved < 3; saved++ {
			if saved == 2 {
				if fs.FailAfter(int(seed / 2)); s.Prune(2) != nil {
					break
				}
			}
			if _, err := s.Save(Meta{Index: saved + 1}, payload(bigState(saved+1))); err != nil {
				break
			}
		}
		fs.PowerLoss(rand.New(rand.NewPCG(seed, 0)))
		l, found := mustOpen(t, testDir, tiny(fs))
		names, err := folder{fs: fs, dir: testDir}.list()
		if err != nil || saved < 2 || found.Snapshot.Index < saved || len(names[extNewSnap]) > 0 {
			t.Fatalf("seed %d: saved %d, and found %v: %v", seed, saved, names, err)
		}
		for _, index := range names[extSnapshot] {
			var sent bytes.Buffer
			snap, err := l.Snapshots().Open(index)
			must(t, err)
			must(t, snap.Send(&sent))
			_, _, err = snapshotsOn(t, &disk.Mem{}).Receive(&sent)
			if _, state, _ := load(l.Snapshots(), index); err != nil || sent.Len() > 0 || !bytes.Equal(state, bigState(index)) {
				t.Fatalf("seed %d: snapshot %d is damaged, or has %d bytes too many: %v", seed, index, sent.Len(), err)
			}
		}
	}
}

func TestASnapshotIsSyncedAsItIsWrittenWhileTheLogGoesOn(t *testing.T) {
	fs := &meter{FS: &disk.Mem{}}
	l, _ := mustOpen(t, testDir, tiny(fs))
	_, err := l.Snapshots().Save(Meta{Index: 1}, func(w io.Writer) (int64, error) {
		fill(t, l, 1, 10)
		return payload(make([]byte, 8*snapshotSyncBytes))(w)
	})
	must(t, err)
	if fs.mostUnsynced > snapshotSyncBytes+chunkBytes {
		t.Errorf("%d bytes waited for one sync", fs.mostUnsynced)
	}
}
