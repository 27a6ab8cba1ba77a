package agent

import (
	"context"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/machine/control"
	"github.com/raftbench/raftbench/internal/proc"
)

// child is one incarnation of a child process.
type child struct {
	cmd              *exec.Cmd
	client           *control.Client // nil for another program
	node             backends.NodeID // set if it is, or starts, another program: then its whole process group is the node
	earlier          Process         // what the incarnations before it used
	pausing, killing atomic.Bool     // what the agent last asked of it
	ended            chan struct{}

	mu   sync.Mutex
	seen reading // the highest figures so far
}

// reading is what the operating system tells of a live process.
type reading struct {
	stopped   bool
	cpu       time.Duration
	rss       uint64
	rssPeak   uint64
	diskBytes uint64
}

func (r *reading) add(other reading) {
	r.cpu, r.diskBytes = r.cpu+other.cpu, r.diskBytes+other.diskBytes
	r.rss, r.rssPeak = r.rss+other.rss, r.rssPeak+other.rssPeak
}

func startChild(role string, node backends.NodeID, env []string, dir string, log, lifeline *os.File, earlier Process) (*child, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	ours, theirs, err := proc.SocketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	cmd := exec.Command(program, "child", role)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, log, log
	cmd.Env = append(cmd.Environ(), env...)
	cmd.ExtraFiles = []*os.File{theirs, lifeline}

	c := &child{cmd: cmd, client: control.NewClient(ours), node: node, earlier: earlier, ended: make(chan struct{})}
	// How it ended is read from cmd.ProcessState. Its stream ends by itself, after any last reply.
	if node != 0 {
		err = startGroup(cmd, func() { close(c.ended) })
	} else {
		err = StartTied(cmd, func(error) { close(c.ended) })
	}
	if err != nil {
		c.client.Close()
		return nil, err
	}
	return c, nil
}

// StartTied starts cmd in a process group of its own, out of reach of Ctrl-C, and calls ended with the result of
// cmd.Wait. On Linux the process is killed when this one ends.
func StartTied(cmd *exec.Cmd, ended func(error)) error {
	cmd.SysProcAttr = tiedAttributes()
	started := make(chan error)
	go func() {
		// Linux sends the parent-death signal when the starting thread ends, and the runtime ends any thread
		// that some goroutine leaves locked. So this goroutine keeps the thread for as long as the child lives.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			ended(cmd.Wait())
		}
	}()
	return <-started
}

func (c *child) signal(s syscall.Signal) error {
	if c.hasEnded() {
		return os.ErrProcessDone
	}
	c.pausing.Store(s == syscall.SIGSTOP)
	if c.node != 0 {
		return syscall.Kill(-c.cmd.Process.Pid, s)
	}
	return c.cmd.Process.Signal(s)
}

func (c *child) kill() {
	if c.describe().Running { // the last chance to read its memory
		c.killing.Store(true)
		_ = c.signal(syscall.SIGKILL) // fails only if it has ended
	}
}

func (c *child) hasEnded() bool {
	select {
	case <-c.ended:
		return true
	default:
		return false
	}
}

func (c *child) wait(ctx context.Context) error {
	select {
	case <-c.ended:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *child) describe() Process {
	p := Process{PID: c.cmd.Process.Pid, Running: true}
	now := readLive(p.PID)
	if c.node != 0 {
		for _, pid := range proc.Family(p.PID)[1:] {
			now.add(readLive(pid))
		}
	}
	if c.hasEnded() { // checked after the reading, since by then the id may be another process's
		state := c.cmd.ProcessState
		now = readEnded(state)
		p.Running, p.Exit = false, state.String()
		p.Killed = c.killing.Load() && state.Sys().(syscall.WaitStatus).Signal() == syscall.SIGKILL
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	// A process that is just ending reads as zero.
	c.seen.cpu = max(c.seen.cpu, now.cpu)
	c.seen.rssPeak = max(c.seen.rssPeak, now.rssPeak)
	c.seen.diskBytes = max(c.seen.diskBytes, now.diskBytes)

	p.Stopped, p.RSSBytes = now.stopped, now.rss
	p.CPU = c.earlier.CPU + c.seen.cpu
	p.RSSPeakBytes = max(c.earlier.RSSPeakBytes, c.seen.rssPeak)
	p.DiskBytes = c.earlier.DiskBytes + c.seen.diskBytes
	return p
}
