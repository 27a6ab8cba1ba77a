package disk

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, f File, b []byte, offset int64) {
	t.Helper()
	_, err := f.WriteAt(b, offset)
	must(t, err)
}

func contents(t *testing.T, fs FS, path string) []byte {
	t.Helper()
	f, err := fs.Open(path)
	must(t, err)
	defer f.Close()
	size, err := f.Size()
	must(t, err)
	b, err := io.ReadAll(io.NewSectionReader(f, 0, size))
	must(t, err)
	return b
}

func TestMemAndOSAgree(t *testing.T) {
	for _, fs := range []FS{&Mem{}, OS{}} {
		dir := t.TempDir() + "/a/b"
		must(t, fs.MkdirAll(dir))
		f, err := fs.Create(dir + "/old")
		must(t, err)
		write(t, f, []byte("hi"), 2)
		must(t, errors.Join(f.Sync(), f.Close(), fs.Rename(dir+"/old", dir+"/new"), fs.SyncDir(dir)))
		names, err := fs.List(dir)
		if got := contents(t, fs, dir+"/new"); err != nil || !slices.Equal(names, []string{"new"}) || string(got) != "\x00\x00hi" {
			t.Errorf("%T: %v holds %q: %v", fs, names, got, err)
		}
		f, block, err := fs.OpenDirect(dir + "/new")
		must(t, err)
		write(t, f, Aligned(4*block, block), 0)
		if got := contents(t, fs, dir+"/new"); !bytes.Equal(got, make([]byte, 4*block)) {
			t.Errorf("%T: a direct write left %q", fs, got)
		}
		if must(t, f.Truncate(3)); len(contents(t, fs, dir+"/new")) != 3 {
			t.Errorf("%T: the file was not cut to 3 bytes", fs)
		}
		must(t, errors.Join(f.Close(), fs.Remove(dir+"/new")))
		if fs.Remove(dir+"/new") == nil {
			t.Errorf("%T: removed a file twice", fs)
		}
		lock, err := fs.Lock(dir + "/lock")
		must(t, err)
		if _, err := fs.Lock(dir + "/lock"); !errors.Is(err, ErrLocked) {
			t.Errorf("%T: second lock: %v", fs, err)
		}
		must(t, lock.Close())
	}
}

func TestPowerLossKeepsWhatWasSyncedAndMayKeepLoseOrTearTheRest(t *testing.T) {
	synced, unsynced := bytes.Repeat([]byte("s"), MemBlockBytes), bytes.Repeat([]byte("u"), 64)
	seen := map[string]bool{}
	for seed := range uint64(100) {
		fs := &Mem{}
		f, err := fs.Create("d/f")
		must(t, err)
		write(t, f, synced, 0)
		must(t, errors.Join(f.Sync(), fs.SyncDir("d")))
		write(t, f, unsynced, MemBlockBytes)
		must(t, fs.Rename("d/f", "d/g"))
		fs.PowerLoss(rand.New(rand.NewPCG(seed, 0)))

		names, _ := fs.List("d")
		got := contents(t, fs, "d/"+names[0])
		if len(names) != 1 || !bytes.HasPrefix(got, synced) || !errors.Is(f.Sync(), ErrFailed) {
			t.Fatalf("seed %d: %v holds %q", seed, names, got)
		}
		seen[names[0]] = true
		switch bytes.Count(got, []byte("u")) {
		case 0:
			seen["lost"] = true
		case 64:
			seen["kept"] = true
		default:
			seen["torn"] = true
		}
	}
	if len(seen) != 5 {
		t.Errorf("saw only %v", seen)
	}
}

func TestPowerLossMayRuinTheWholeBlockOfAnUnsyncedWriteAndNoOther(t *testing.T) {
	synced, ruined := bytes.Repeat([]byte("s"), 3*MemBlockBytes), 0
	for seed := range uint64(100) {
		fs := &Mem{}
		f, err := fs.Create("d/f")
		must(t, err)
		write(t, f, synced, 0)
		must(t, errors.Join(f.Sync(), fs.SyncDir("d")))
		write(t, f, []byte("s"), MemBlockBytes+100)
		garbled := fs.PowerLoss(rand.New(rand.NewPCG(seed, 0)))

		for i, block := range slices.Collect(slices.Chunk(contents(t, fs, "d/f"), MemBlockBytes)) {
			if changed := !bytes.Equal(block, synced[:MemBlockBytes]); changed != (garbled && i == 1) {
				t.Fatalf("seed %d: garbled is %v, and block %d holds %q", seed, garbled, i, block)
			} else if changed {
				ruined++
			}
		}
	}
	if ruined == 0 {
		t.Error("no block was ever ruined")
	}
}

func TestAContiguousBufferIsZeroAndGoodForDirectIO(t *testing.T) {
	path := t.TempDir() + "/f"
	f, err := OS{}.Create(path)
	must(t, errors.Join(err, f.Close()))
	f, block, err := OS{}.OpenDirect(path)
	must(t, err)
	defer f.Close()
	for _, size := range []int{block, 2 * block, hugePageBytes + block} {
		b := Contiguous(size, block)
		if !bytes.Equal(b, make([]byte, size)) {
			t.Fatalf("a buffer of %d bytes has %d, or is not zero", size, len(b))
		}
		b[0], b[size-1] = 1, 2
		if write(t, f, b, 0); !bytes.Equal(contents(t, OS{}, path), b) {
			t.Errorf("%d bytes were not written as they are", size)
		}
	}
}
