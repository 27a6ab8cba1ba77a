package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/raftbench/raftbench/backends"
)

type execRequest struct {
	Name    string
	Node    backends.NodeID
	Command backends.Command
}

// Find implements Agent.
func (*Local) Find(_ context.Context, program string) (string, error) {
	path, err := exec.LookPath(program)
	if err != nil {
		return "", err
	}
	return filepath.Abs(path)
}

type groupRequest struct {
	Name, Role string
	Node       backends.NodeID
}

// StartGroup implements Agent.
func (l *Local) StartGroup(_ context.Context, name, role string, node backends.NodeID) error {
	return l.start(name, func(t *trial, log *os.File, earlier Process) (*child, error) {
		return startChild(role, node, nil, t.dir, log, t.janitor.lifeline, earlier)
	})
}

// Exec implements Agent.
func (l *Local) Exec(_ context.Context, name string, node backends.NodeID, command backends.Command) error {
	return l.start(name, func(t *trial, log *os.File, earlier Process) (*child, error) {
		if err := t.prepare(name, command, log); err != nil {
			return nil, err
		}
		cmd := exec.Command(command.Program, command.Args...)
		cmd.Dir, cmd.Stdout, cmd.Stderr = t.dir, log, log
		cmd.Env = append([]string{"PATH=" + os.Getenv("PATH")}, command.Env...)
		cmd.ExtraFiles = []*os.File{t.janitor.lifeline}
		c := &child{cmd: cmd, node: node, earlier: earlier, ended: make(chan struct{})}
		return c, startGroup(cmd, func() { close(c.ended) })
	})
}

// prepare makes a program's data folder and files, and begins its log with how it was started.
func (t *trial) prepare(name string, command backends.Command, log io.Writer) error {
	root, err := os.OpenRoot(t.dir)
	if err != nil {
		return err
	}
	defer root.Close()
	err = root.MkdirAll(name, 0o700)
	header := fmt.Sprintf("# raftbench starts: %s %s\n", command.Program, strings.Join(command.Args, " "))
	for _, file := range slices.Sorted(maps.Keys(command.Files)) {
		text := command.Files[file]
		err = errors.Join(err, root.WriteFile(file, []byte(text), 0o600))
		header += "# " + file + ":\n#   " + strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n#   ") + "\n"
	}
	if command.Secret != "" {
		header = strings.ReplaceAll(header, command.Secret, "(secret)")
	}
	_, logErr := io.WriteString(log, header)
	return errors.Join(err, logErr)
}

// startGroup is StartTied for a program that may start others, as a wrapper script does. Its whole process group ends
// with it, and with this process.
func startGroup(cmd *exec.Cmd, ended func()) error {
	exited := make(chan struct{})
	if err := StartTied(cmd, func(error) { close(exited) }); err != nil {
		return err
	}
	// The parent-death signal reaches only the program itself. So a shell waits on a pipe that closes when this
	// process ends, however it ends, and then kills the group.
	group := cmd.Process.Pid
	guard := exec.Command("/bin/sh", "-c", fmt.Sprintf("read _; kill -s KILL -- -%d", group))
	guard.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	pipe, err := guard.StdinPipe()
	if err == nil {
		err = guard.Start()
	}
	if err != nil {
		killGroup(group)
		return err
	}
	go func() {
		<-exited
		_ = guard.Process.Kill() // fails only if it has ended
		killGroup(group)
		_ = guard.Wait()
		pipe.Close()
		ended()
	}()
	return nil
}

// killGroup waits for the group to be gone, so that a restart finds its ports and locks free. It does not wait long,
// since an orphan that nobody reaps stays in its group.
func killGroup(group int) {
	for i := 0; i < 200 && syscall.Kill(-group, syscall.SIGKILL) == nil; i++ {
		time.Sleep(time.Millisecond)
	}
}

// Terminate implements Agent.
func (l *Local) Terminate(_ context.Context, name string) error {
	_, err := l.signal(name, syscall.SIGTERM)
	return err
}

// Find implements Agent.
func (r *Remote) Find(ctx context.Context, program string) (string, error) {
	return callFind.Call(ctx, r, program)
}

// StartGroup implements Agent.
func (r *Remote) StartGroup(ctx context.Context, name, role string, node backends.NodeID) error {
	return act(ctx, r, callStartGroup, groupRequest{name, role, node})
}

// Exec implements Agent.
func (r *Remote) Exec(ctx context.Context, name string, node backends.NodeID, command backends.Command) error {
	return act(ctx, r, callExec, execRequest{name, node, command})
}

// Terminate implements Agent.
func (r *Remote) Terminate(ctx context.Context, name string) error {
	return act(ctx, r, callTerminate, name)
}
