package crashfs_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/raftbench/raftbench/bench/internal/machine/agent"
	"github.com/raftbench/raftbench/bench/internal/machine/control"
	"github.com/raftbench/raftbench/bench/internal/machine/crashfs"
)

func TestEachWayToWriteAndSync(t *testing.T) {
	write := func(f *os.File) error {
		_, err := f.WriteString("new")
		return err
	}
	mapped := func(then func([]byte) error) func(*os.File) error {
		return func(f *os.File) error {
			page, err := mapFile(f)
			if err != nil {
				return err
			}
			copy(page, "new")
			return errors.Join(then(page), syscall.Munmap(page))
		}
	}
	allocate := func(mode uint32, offset, length int64) func(*os.File) error {
		return func(f *os.File) error { return unix.Fallocate(int(f.Fd()), mode, offset, length) }
	}
	type steps = []func(*os.File) error
	fsync := (*os.File).Sync
	d := mounted(t)
	cases := []struct {
		name          string
		flags         int
		steps         steps
		before, after string
	}{
		{"write", 0, steps{write}, "new", "old"},
		{"close", 0, steps{write, (*os.File).Close}, "new", "old"},
		{"append", os.O_APPEND, steps{write}, "oldnew", "old"},
		{"O_TRUNC", os.O_TRUNC, nil, "", "old"},
		{"fsync", 0, steps{write, fsync}, "new", "new"},
		{"write after fsync", 0, steps{write, fsync, write}, "newnew", "new"},
		{"fdatasync", os.O_APPEND, steps{write, func(f *os.File) error { return unix.Fdatasync(int(f.Fd())) }}, "oldnew", "oldnew"},
		{"sync_file_range", 0, steps{write, func(f *os.File) error { return unix.SyncFileRange(int(f.Fd()), 0, 0, 7) }}, "new", "old"},
		{"O_SYNC", unix.O_SYNC, steps{write}, "new", "new"},
		{"O_DSYNC", unix.O_DSYNC, steps{write}, "new", "new"},
		{"RWF_DSYNC", 0, steps{func(f *os.File) error {
			_, err := unix.Pwritev2(int(f.Fd()), [][]byte{[]byte("new")}, 0, unix.RWF_DSYNC)
			return err
		}}, "new", "new"},
		{"O_DIRECT", unix.O_DIRECT, steps{write}, "new", "old"},
		{"O_DIRECT and fsync", unix.O_DIRECT, steps{write, fsync}, "new", "new"},
		{"O_DIRECT and O_DSYNC", unix.O_DIRECT | unix.O_DSYNC, steps{write}, "new", "new"},
		{"mmap", 0, steps{mapped(func([]byte) error { return nil })}, "new", "old"},
		{"MS_ASYNC", 0, steps{mapped(func(p []byte) error { return unix.Msync(p, unix.MS_ASYNC) })}, "new", "old"},
		{"MS_SYNC", 0, steps{mapped(func(p []byte) error { return unix.Msync(p, unix.MS_SYNC) })}, "new", "new"},
		{"mmap and fsync", 0, steps{func(f *os.File) error { return mapped(func([]byte) error { return f.Sync() })(f) }}, "new", "new"},
		{"fallocate", 0, steps{allocate(0, 0, 5)}, "old\x00\x00", "old"},
		{"fallocate and fsync", 0, steps{allocate(0, 0, 5), fsync}, "old\x00\x00", "old\x00\x00"},
		{"keep size", 0, steps{allocate(unix.FALLOC_FL_KEEP_SIZE, 0, 5), fsync}, "old", "old"},
		{"punch a hole", 0, steps{allocate(unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 1, 1)}, "o\x00d", "old"},
	}
	for _, c := range cases {
		must(t, os.WriteFile(d.path(c.name), []byte("old"), 0o644))
	}
	call(d, crashfs.CallSyncAll, struct{}{})
	for _, c := range cases {
		f := d.open(c.name, os.O_RDWR|c.flags)
		for _, step := range c.steps {
			if err := step(f); err != nil {
				t.Fatalf("%s: %v", c.name, err)
			}
		}
		if got := d.read(c.name); got != c.before { // which also fills the kernel's cache
			t.Errorf("%s: the file reads %q, want %q", c.name, got, c.before)
		}
	}
	d.cut()
	for _, c := range cases {
		if got := d.read(c.name); got != c.after {
			t.Errorf("%s: after the power loss the file reads %q, want %q", c.name, got, c.after)
		}
	}
}

func TestNamesNeedASyncOfTheirFolder(t *testing.T) {
	d := mounted(t)
	replace := func() {
		f := d.open("tmp", os.O_CREATE|os.O_WRONLY|unix.O_SYNC)
		_, err := f.WriteString("new")
		must(t, errors.Join(err, os.Rename(d.path("tmp"), d.path("f"))))
	}
	replace()
	if loss := d.cut(); d.read("f") != "old" || d.read("tmp") != "absent" || !slices.Equal(loss.Details, []string{"create tmp", "rename tmp to f"}) {
		t.Errorf("f reads %q after the loss %+v", d.read("f"), loss)
	}
	replace()
	must(t, d.open(".", os.O_RDONLY).Sync())
	if loss := d.cut(); d.read("f") != "new" || loss.Names != 0 || loss.Bytes != 0 {
		t.Errorf("f reads %q after the loss %+v", d.read("f"), loss)
	}
}

func TestItIsAnOrdinaryFileSystem(t *testing.T) {
	d := mounted(t)
	must(t, os.MkdirAll(d.path("a/b"), 0o700))
	want := []string{"f", "hard", "soft"}
	for i := range 150 { // more than one reply holds
		want = append(want, fmt.Sprintf("a/b/%040d", i))
		must(t, os.WriteFile(d.path(want[len(want)-1]), nil, 0o600))
	}
	must(t, errors.Join(os.Link(d.path("f"), d.path("hard")), os.Symlink("f", d.path("soft")), os.Chmod(d.path("f"), 0o400)))
	call(d, crashfs.CallSyncAll, struct{}{})
	d.cut()
	must(t, fstest.TestFS(os.DirFS(d.path(".")), want...))
	if info, err := os.Stat(d.path("hard")); err != nil || info.Mode() != 0o400 || d.read("soft") != "old" {
		t.Errorf("the links give %v, %v and %q", info, err, d.read("soft"))
	}
	must(t, unix.Flock(int(d.open("f", os.O_RDONLY).Fd()), unix.LOCK_EX))
	if err := unix.Flock(int(d.open("f", os.O_RDONLY).Fd()), unix.LOCK_EX|unix.LOCK_NB); !errors.Is(err, unix.EWOULDBLOCK) {
		t.Errorf("a second lock gives %v", err)
	}
	must(t, os.RemoveAll(d.path("a")))
}

func TestNothingArrivesAfterTheCut(t *testing.T) {
	d := mounted(t)
	f := d.open("f", os.O_RDWR)
	page, err := mapFile(f)
	must(t, err)
	copy(page, "new")
	d.cut() // this process outlives it, with a dirty page
	_, writeErr := f.WriteAt([]byte("late"), 1<<20)
	if syncErr := unix.Msync(page, unix.MS_SYNC); syncErr == nil || writeErr == nil {
		t.Errorf("the old mount gives %v for a write and %v for a sync, want errors", writeErr, syncErr)
	}
	must(t, syscall.Munmap(page))
	if got := d.read("f"); got != "old" {
		t.Errorf("f reads %q", got)
	}
}

func TestANodesDirtyPagesAreCountedAndLost(t *testing.T) {
	d := mounted(t)
	must(t, d.agent.Start(t.Context(), node, node, nil))
	_, err := callWriteMapped.Call(t.Context(), d.agent.Child(node), "f")
	must(t, err)
	if loss := d.cut(); loss.Bytes != 3 || d.read("f") != "old" {
		t.Errorf("f reads %q after the loss %+v", d.read("f"), loss)
	}
}

func TestASyncThatHasNotReturnedSavesNothing(t *testing.T) {
	d := mounted(t)
	slow := crashfs.Faults{Delay: time.Hour}
	call(d, crashfs.CallSetFaults, slow)
	must(t, d.agent.Start(t.Context(), node, node, nil))
	returned := make(chan error)
	go func() {
		_, err := callWriteAndSync.Call(t.Context(), d.agent.Child(node), "f")
		returned <- err
	}()
	eventually(t, "the sync is delayed", func() bool { return call(d, crashfs.CallSetFaults, slow).Delayed == 1 })
	d.cut()
	if err := <-returned; !errors.Is(err, control.ErrGone) || d.read("f") != "old" {
		t.Errorf("the sync gave %v, and f reads %q", err, d.read("f"))
	}
	if p, err := d.agent.Wait(t.Context(), node); err != nil || !p.Killed {
		t.Errorf("the node ended as %+v, %v", p, err)
	}
}

func TestFailedSyncs(t *testing.T) {
	d := mounted(t)
	log := d.open("1.log", os.O_CREATE|os.O_WRONLY)
	call(d, crashfs.CallSetFaults, crashfs.Faults{Fail: true, Files: "*.log"})
	must(t, d.open(".", os.O_RDONLY).Sync())
	_, err := log.WriteString("new")
	must(t, err)
	if err := log.Sync(); !errors.Is(err, syscall.EIO) {
		t.Errorf("the sync gives %v, want EIO", err)
	}
	d.cut()
	if err := d.open("1.log", os.O_WRONLY).Sync(); err == nil || d.read("1.log") != "" {
		t.Errorf("after the power loss a sync gives %v, and the log reads %q", err, d.read("1.log"))
	}
	call(d, crashfs.CallSetFaults, crashfs.Faults{})
	must(t, d.open("1.log", os.O_WRONLY).Sync())
	if got := call(d, crashfs.CallSetFaults, crashfs.Faults{}); got != (crashfs.Counts{Failed: 2}) {
		t.Errorf("the counts are %+v", got)
	}
}

func TestATornCutKeepsAPart(t *testing.T) {
	d := mounted(t)
	const size = 64 << 10
	must(t, os.WriteFile(d.path("f"), []byte(strings.Repeat("o", size)), 0o644))
	call(d, crashfs.CallSyncAll, struct{}{})
	_, err := d.open("f", os.O_WRONLY).WriteString(strings.Repeat("n", size))
	must(t, err)
	loss, err := d.agent.PowerLoss(t.Context(), node, crashfs.Cut{Torn: true, Seed: 1})
	must(t, err)
	if text := d.read("f"); !strings.Contains(text, "no") || !strings.Contains(text, "on") || loss.Bytes != int64(strings.Count(text, "o")) {
		t.Errorf("%d of %d bytes are old after the loss %+v", strings.Count(text, "o"), size, loss)
	}
}

func TestNoMountIsLeft(t *testing.T) {
	for name, end := range map[string]func(d *disk) error{
		"by Discard":              func(d *disk) error { return d.agent.Discard(d.Context(), node) },
		"by End":                  func(d *disk) error { return d.agent.End(d.Context()) },
		"by SIGKILL of the agent": func(d *disk) error { return d.process.Process.Kill() },
		"by a disk that dies": func(d *disk) error {
			return errors.Join(d.agent.Kill(d.Context(), agent.DiskOf(node)), d.agent.End(d.Context()))
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := mounted(t)
			d.cut()
			d.open("f", os.O_RDWR) // so that the mount is busy
			if got := d.mounts(); got != 1 {
				t.Fatalf("there are %d mounts", got)
			}
			must(t, end(d))
			eventually(t, "the mount and its folder are gone", func() bool {
				_, err := os.Lstat(d.path("."))
				return errors.Is(err, fs.ErrNotExist) && d.mounts() == 0
			})
		})
	}
}

// BenchmarkAppend reports the median time of a 4 KiB append and of the fdatasync after it.
func BenchmarkAppend(b *testing.B) {
	d := mounted(b)
	for _, where := range []struct{ name, path string }{{"plain", "../plain"}, {"crashfs", "log"}} {
		b.Run(where.name, func(b *testing.B) {
			f, block := d.open(where.path, os.O_CREATE|os.O_WRONLY|os.O_APPEND), make([]byte, 4096)
			var writes, syncs []time.Duration
			for b.Loop() {
				began := time.Now()
				_, err := f.Write(block)
				written := time.Now()
				must(b, errors.Join(err, unix.Fdatasync(int(f.Fd()))))
				writes, syncs = append(writes, written.Sub(began)), append(syncs, time.Since(written))
			}
			for unit, times := range map[string][]time.Duration{"µs/write": writes, "µs/sync": syncs} {
				slices.Sort(times)
				b.ReportMetric(times[len(times)/2].Seconds()*1e6, unit)
			}
		})
	}
}
