package external

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/backends/external/internal/frame"
	"github.com/raftbench/raftbench/internal/proc"
)

// exitTimeout is how long a program has to exit once its socket has closed.
const exitTimeout = 5 * time.Second

// process is a running program and the socket to it.
type process struct {
	cmd    *exec.Cmd
	conn   *net.UnixConn
	frames *frame.Reader
	output output
	exited chan struct{}

	waits atomic.Uint64 // counts the starts and ends of waits for a frame, so it is odd during one
	hung  atomic.Bool
	limit time.Duration // on one such wait
}

// start runs the program, and reads its declaration. The program stays in this process's group, so that the signals of
// kill and pause faults reach it.
func start(o backends.Options, log *slog.Logger) (*process, declaration, error) {
	path, err := find(o[optCommand])
	if err != nil {
		return nil, declaration{}, err
	}
	conn, theirs, err := proc.SocketPair()
	if err != nil {
		return nil, declaration{}, err
	}
	p := &process{
		cmd: exec.Command(path, strings.Fields(o[optArgs])...), conn: conn, frames: frame.NewReader(conn),
		output: output{log: log}, exited: make(chan struct{}), limit: time.Duration(o.Int(optHang)) * time.Second,
	}
	p.cmd.Dir = "/" // the same for the controller and for every node
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.ExtraFiles = &p.output, &p.output, []*os.File{theirs}
	p.cmd.WaitDelay = time.Second // a child of the program may hold its output open
	err = p.cmd.Start()
	theirs.Close()
	if err != nil {
		return nil, declaration{}, errors.Join(err, conn.Close())
	}
	go func() {
		_ = p.cmd.Wait() // how it ended is read from cmd.ProcessState
		close(p.exited)
		_ = conn.CloseRead() // a child of the program may hold the socket open too
	}()
	go p.watch()

	d, err := p.readDeclaration()
	if err != nil {
		return nil, d, p.explain(err)
	}
	return p, d, nil
}

func find(command string) (string, error) {
	path, err := exec.LookPath(command)
	if err != nil && strings.Contains(command, " ") {
		err = fmt.Errorf("%w; arguments go in external.%s", err, optArgs)
	}
	if err != nil {
		return "", err
	}
	return filepath.Abs(path)
}

// violation is a frame that breaks the protocol. Its text completes "the program sent".
type violation struct{ error }

func violationf(format string, args ...any) error { return violation{fmt.Errorf(format, args...)} }

func (p *process) readDeclaration() (declaration, error) {
	kind, body, err := p.next()
	if err != nil {
		return declaration{}, err
	}
	if kind != frame.Hello {
		return declaration{}, violationf("%s before `hello`", kind)
	}
	d, err := parseDeclaration(body.Rest())
	if err != nil {
		return d, violationf("a bad `hello`: %w", err)
	}
	return d, nil
}

// errDisconnected means that the socket has ended, and explain says why.
var errDisconnected = errors.New("disconnected")

func (p *process) next() (frame.Type, frame.Body, error) {
	p.waits.Add(1)
	kind, body, err := p.frames.Next()
	p.waits.Add(1)
	switch {
	case errors.Is(err, frame.ErrTooLarge):
		err = violation{err}
	case err != nil:
		err = errDisconnected
	}
	return kind, body, err
}

// watch ends a program that stays silent. It counts ticks and does not read the clock, so the time for which a fault
// pauses the whole node does not count. Neither does the time that the node spends on a frame.
func (p *process) watch() {
	const tick = 500 * time.Millisecond
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	var last uint64
	for silence := time.Duration(0); silence < p.limit; {
		select {
		case <-p.exited:
			return
		case <-ticker.C:
		}
		if now := p.waits.Load(); now == last && now%2 == 1 {
			silence += tick
		} else {
			last, silence = now, 0
		}
	}
	p.hung.Store(true)
	p.kill()
}

func (p *process) kill() {
	select {
	case <-p.exited:
		return // its id may be another process's by now
	default:
	}
	for _, pid := range proc.Family(p.cmd.Process.Pid) {
		_ = syscall.Kill(pid, syscall.SIGKILL) // fails only if it has ended
	}
	<-p.exited
}

// stop closes the socket, and reports whether the program then exited by itself.
func (p *process) stop() bool {
	_ = p.conn.Close()
	select {
	case <-p.exited:
		return true
	case <-time.After(exitTimeout):
		p.kill()
		return false
	}
}

// explain ends the program after an error, and returns the cause with the program's last output.
func (p *process) explain(err error) error {
	if !errors.Is(err, errDisconnected) {
		p.kill()
	}
	exited := p.stop()
	name := filepath.Base(p.cmd.Path)
	switch {
	case p.hung.Load():
		err = fmt.Errorf("the program %s hung: it sent nothing on descriptor 3 for %s (external.%s)", name, p.limit, optHang)
	case errors.As(err, new(violation)):
		err = fmt.Errorf("the program %s broke the protocol: it sent %w", name, err)
	case !errors.Is(err, errDisconnected):
		err = fmt.Errorf("the program %s: %w", name, err)
	case exited:
		err = fmt.Errorf("the program %s ended (%s)", name, p.cmd.ProcessState)
	default:
		err = fmt.Errorf("the program %s closed its socket", name)
	}
	return fmt.Errorf("%w. %s", err, p.output.last())
}

// output logs a program's lines, and keeps the last of them.
type output struct {
	log *slog.Logger

	mu      sync.Mutex
	partial []byte
	lines   []string
}

func (o *output) Write(data []byte) (int, error) {
	const longestLine = 1000
	o.mu.Lock()
	defer o.mu.Unlock()
	for piece := range bytes.Lines(data) {
		o.partial = append(o.partial, piece[:min(len(piece), longestLine-len(o.partial))]...)
		if bytes.HasSuffix(piece, []byte("\n")) {
			o.endLine()
		}
	}
	return len(data), nil
}

func (o *output) endLine() {
	const kept = 10
	line := strings.ToValidUTF8(strings.TrimRight(string(o.partial), "\r\n"), "?")
	if o.partial = o.partial[:0]; line != "" {
		o.log.Info("program", "output", line)
		o.lines = append(o.lines[max(0, len(o.lines)-kept+1):], line)
	}
}

func (o *output) last() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.endLine(); len(o.lines) == 0 {
		return "It printed nothing"
	}
	return "Its last output:\n  " + strings.Join(o.lines, "\n  ")
}
