package model

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// Each case starts with a synced file old that holds "1", and synced empty folders a and b.
func TestWhatACrashLeaves(t *testing.T) {
	const before = "map[old:1]"
	for _, c := range []struct {
		name  string
		run   func(d *testDisk)
		plain string
		torn  []string // the other states that torn crashes leave: all of them, and no more
	}{
		{"a write needs a sync", func(d *testDisk) { d.write("old", "2", 0) }, before, []string{"map[old:2]"}},
		{"an append needs a sync", func(d *testDisk) { d.write("old", "2", 1) }, before, []string{"map[old:12]", "map[old:1\x00]"}},
		{"a truncate needs a sync", func(d *testDisk) { d.must(d.Truncate(d.at("old"), 0)) }, before, []string{"map[old:]"}},
		{"a removal needs a sync", func(d *testDisk) { d.remove("old") }, before, []string{"map[]"}},
		{"a sync of a file does not save its name", func(d *testDisk) {
			d.create("new", "2")
			d.sync("new")
		}, before, []string{"map[new:2 old:1]"}},
		{"a sync of a folder does not save bytes", func(d *testDisk) {
			d.create("new", "2")
			d.sync(".")
		}, "map[new: old:1]", []string{"map[new:2 old:1]", "map[new:\x00 old:1]"}},
		{"a sync of a folder does not save its own name", func(d *testDisk) {
			d.mkdir("c")
			d.create("c/new", "")
			d.sync("c")
		}, before, []string{"map[c/new: old:1]"}},
		{"a rename replaces a file in one step", func(d *testDisk) {
			d.create("tmp", "2")
			d.sync("tmp")
			d.rename("tmp", "old")
		}, before, []string{"map[old:1 tmp:2]", "map[old:2]"}},
		{"a replacement with both syncs is safe", func(d *testDisk) {
			d.create("tmp", "2")
			d.sync("tmp")
			d.rename("tmp", "old")
			d.sync(".")
		}, "map[old:2]", nil},
		{"a sync of the new folder saves a move", func(d *testDisk) {
			d.rename("old", "a/new")
			d.sync("a")
		}, "map[a/new:1]", nil},
		{"a move to an unsynced folder does not lose the file", func(d *testDisk) {
			d.mkdir("a/c")
			d.rename("old", "a/c/new")
			d.sync(".")
		}, "map[a/c/new:1]", nil},
		{"folders that swap places are never both lost", func(d *testDisk) {
			d.rename("old", "a/old")
			d.rename("a", "b/a")
			d.SyncAll()
			d.rename("b/a", "a")
			d.rename("b", "a/b")
		}, "map[b/a/old:1]", []string{"map[a/old:1]"}},
		{"unrelated names survive in any order", func(d *testDisk) {
			d.create("new", "")
			d.remove("old")
		}, before, []string{"map[]", "map[new:]", "map[new: old:1]"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			prepare := func() *testDisk {
				d := newTestDisk(t, DefaultLimits)
				d.create("old", "1")
				d.mkdir("a")
				d.mkdir("b")
				d.SyncAll()
				c.run(d)
				return d
			}
			d := prepare()
			if d.crash(); fmt.Sprint(d.files()) != c.plain {
				t.Errorf("a crash leaves %q, want %q", fmt.Sprint(d.files()), c.plain)
			}
			seen := map[string]bool{}
			for seed := range uint64(200) {
				d := prepare()
				d.crashTorn(seed)
				seen[fmt.Sprint(d.files())] = true
			}
			got, want := slices.Sorted(maps.Keys(seen)), slices.Sorted(slices.Values(append(c.torn, c.plain)))
			if !slices.Equal(got, want) {
				t.Errorf("torn crashes leave %q, want %q", got, want)
			}
		})
	}
}

func TestTornSectorsSurviveInAnyOrderAndRepeatBySeed(t *testing.T) {
	tear := func(seed uint64) string {
		d := newTestDisk(t, DefaultLimits)
		d.create("f", strings.Repeat("o", 3*SectorSize))
		d.SyncAll()
		d.write("f", strings.Repeat("n", 3*SectorSize), 0)
		loss, text := d.crashTorn(seed), d.files()["f"]
		if old := strings.Count(text, "o"); loss.Bytes != int64(old) || loss.KeptSectors != 3-old/SectorSize {
			t.Fatalf("%d old bytes are back, but the loss is %+v", old, loss)
		}
		return text
	}
	seen := map[string]bool{}
	for seed := range uint64(100) {
		seen[tear(seed)] = true
		if !seen[tear(seed)] {
			t.Fatalf("seed %d tears in two ways", seed)
		}
	}
	if len(seen) != 8 {
		t.Errorf("three sectors tear in %d ways, want 8", len(seen))
	}
}

func TestLimitsWriteBackAndSaySo(t *testing.T) {
	page := strings.Repeat("x", pageSize)
	for name, run := range map[string]func(d *testDisk, i int){
		"pages":         func(d *testDisk, i int) { d.write("f", page, int64(i)*pageSize) },
		"truncate":      func(d *testDisk, _ int) { d.must(d.Truncate(d.at("f"), 0)) },
		"names":         func(d *testDisk, i int) { d.create(fmt.Sprint(i), "") },
		"removed bytes": func(d *testDisk, i int) { d.create("g", page); d.sync("g"); d.remove("g") },
	} {
		t.Run(name, func(t *testing.T) {
			limits := Limits{Pages: 4, Names: 16, RemovedBytes: 2 * pageSize}
			d := newTestDisk(t, limits)
			d.create("f", strings.Repeat(page, 10))
			d.SyncAll()
			d.crash()
			for i := range 50 {
				run(d, i)
				if d.dirtyPages > limits.Pages || int(d.undo.last) > limits.Pages+1 || d.changes.Len() > limits.Names {
					t.Fatalf("it tracks %d pages in %d slots, and %d names", d.dirtyPages, d.undo.last, d.changes.Len())
				}
			}
			if name == "removed bytes" && d.openBlobs > 4 {
				t.Errorf("%d blobs are open, want the undo log, f and two removed files", d.openBlobs)
			}
			if loss := d.crash(); loss.WriteBacks == 0 {
				t.Errorf("the loss %+v does not tell of the write-backs", loss)
			}
		})
	}
}

func TestAnOpenFileOutlivesItsName(t *testing.T) {
	d := newTestDisk(t, DefaultLimits)
	d.create("f", "text")
	n := d.at("f")
	d.Hold(n)
	d.remove("f")
	d.sync(".")
	if got := string(d.read(n)); got != "text" {
		t.Errorf("it reads %q", got)
	}
	if d.Release(n, 1); d.openBlobs != 1 || d.dirtyPages != 0 {
		t.Errorf("%d blobs and %d pages are left", d.openBlobs, d.dirtyPages)
	}
}

func TestAFolderWithFilesStays(t *testing.T) {
	d := newTestDisk(t, DefaultLimits)
	d.mkdir("a")
	d.mkdir("b")
	d.create("a/f", "")
	root := d.at(".")
	for _, err := range []error{d.Remove(root, "a"), d.Rename(root, "b", root, "a")} {
		if !errors.Is(err, syscall.ENOTEMPTY) {
			t.Errorf("got %v, want ENOTEMPTY", err)
		}
	}
}
