package crashfs_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/moby/sys/mountinfo"

	"github.com/raftbench/raftbench/bench/internal/machine/agent"
	"github.com/raftbench/raftbench/bench/internal/machine/control"
	"github.com/raftbench/raftbench/bench/internal/machine/crashfs"
)

const node = "node"

// The test node's methods. Each takes a file's name.
var (
	callWriteAndSync = control.Method[string, struct{}]{Name: "write-and-sync"}
	callWriteMapped  = control.Method[string, struct{}]{Name: "write-mapped"}
)

// TestMain lets the test binary stand in for `raftbench agent` and `raftbench child`.
func TestMain(m *testing.M) {
	var err error
	switch args := append(os.Args, "", ""); {
	case args[1] == "agent":
		err = agent.Serve(context.Background(), os.Stdin, os.Stdout, nil)
	case args[1] != "child":
		m.Run()
		return
	case args[2] == crashfs.Role:
		err = crashfs.Serve(context.Background())
	case args[2] == agent.JanitorRole:
		err = agent.RunJanitor()
	default:
		err = testNode().ServeParent(context.Background())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	syscall.Exit(0) // os.Exit would wait a second under the race detector
}

func testNode() *control.Server {
	s := control.NewServer()
	handle := func(m control.Method[string, struct{}], f func(*os.File) error) {
		control.Handle(s, m, func(_ context.Context, name string) (struct{}, error) {
			file, err := os.OpenFile(filepath.Join(node, name), os.O_RDWR, 0)
			if err != nil {
				return struct{}{}, err
			}
			defer file.Close()
			return struct{}{}, f(file)
		})
	}
	handle(callWriteAndSync, func(f *os.File) error {
		_, err := f.WriteString("new")
		return errors.Join(err, f.Sync())
	})
	handle(callWriteMapped, func(f *os.File) error {
		mapped, err := mapFile(f)
		f.Close()
		copy(mapped, "new")
		return err
	})
	return s
}

func mapFile(f *os.File) ([]byte, error) {
	return syscall.Mmap(int(f.Fd()), 0, os.Getpagesize(), syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting until %s", what)
		}
	}
}

// disk is a mounted file system with one synced file, f, that holds "old". An agent in another process owns it.
type disk struct {
	testing.TB
	agent   *agent.Remote
	process *exec.Cmd // the agent's
	scratch string
}

func mounted(t testing.TB) *disk {
	self, err := os.Executable()
	must(t, err)
	d := &disk{TB: t, process: exec.Command(self, "agent")}
	setup := agent.Setup{Name: "host", Address: netip.MustParseAddr("127.0.0.1"), DataDir: filepath.Join(t.TempDir(), "a b")}
	d.agent, err = agent.Connect(t.Context(), d.process, setup, nil)
	must(t, err)
	t.Cleanup(func() {
		must(t, d.agent.Close())
		if d.mounts() > 0 {
			t.Error("a mount outlived the agent")
		}
	})
	d.scratch, err = d.agent.Begin(t.Context())
	must(t, err)
	if err := agent.Mount(t.Context(), d.agent, node); err != nil {
		t.Skip("this test needs FUSE, but", err)
	}
	must(t, os.WriteFile(d.path("f"), []byte("old"), 0o644))
	call(d, crashfs.CallSyncAll, struct{}{})
	return d
}

func call[Req, Resp any](d *disk, m control.Method[Req, Resp], req Req) Resp {
	d.Helper()
	resp, err := m.Call(d.Context(), d.agent.Child(agent.DiskOf(node)), req)
	must(d, err)
	return resp
}

func (d *disk) path(name string) string { return filepath.Join(d.scratch, node, name) }

func (d *disk) mounts() int {
	mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(d.scratch))
	must(d, err)
	return len(mounts)
}

func (d *disk) open(name string, flags int) *os.File {
	d.Helper()
	f, err := os.OpenFile(d.path(name), flags, 0o644)
	must(d, err)
	d.Cleanup(func() { f.Close() })
	return f
}

func (d *disk) cut() crashfs.Loss {
	d.Helper()
	loss, err := d.agent.PowerLoss(d.Context(), node, crashfs.Cut{})
	must(d, err)
	return loss
}

// read returns "absent" for a file that is not there.
func (d *disk) read(name string) string {
	d.Helper()
	data, err := os.ReadFile(d.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return "absent"
	}
	must(d, err)
	return string(data)
}
