package agent

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

// transport is the program, such as ssh, whose standard input and output are those of a remote agent.
type transport struct {
	io.Reader
	io.WriteCloser
	cmd    *exec.Cmd
	output *os.File
	stderr tail
	ended  chan struct{}
	result error // once ended
}

func startTransport(cmd *exec.Cmd) (*transport, error) {
	// cmd.StdoutPipe would be closed by Wait, and lose the last replies.
	output, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	c := &transport{Reader: output, cmd: cmd, output: output, ended: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = theirs, &c.stderr
	cmd.WaitDelay = time.Second // ssh's ControlPersist leaves a process behind that holds standard error
	if c.WriteCloser, err = cmd.StdinPipe(); err == nil {
		err = StartTied(cmd, func(err error) {
			c.result = err
			close(c.ended)
		})
	}
	if err != nil {
		return nil, errors.Join(err, output.Close())
	}
	return c, nil
}

// awaitGreeting skips whatever the host's login scripts print.
func (c *transport) awaitGreeting() error {
	lines := bufio.NewReader(c.output)
	c.Reader = lines
	for {
		line, err := lines.ReadSlice('\n')
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return fmt.Errorf("its agent did not start: %s", c.stop(2*time.Second))
		}
		if version, ok := strings.CutPrefix(strings.TrimSpace(string(line)), greeting); ok {
			if version != protocol {
				return fmt.Errorf("its raftbench speaks protocol %s, and this one %s", version, protocol)
			}
			return nil
		}
	}
}

// stop closes the agent's input, gives the program some time to end, kills it, and returns its last words.
func (c *transport) stop(grace time.Duration) string {
	c.Close()
	select {
	case <-c.ended:
	case <-time.After(grace):
		_ = syscall.Kill(-c.cmd.Process.Pid, syscall.SIGKILL) // with its proxies; fails only if all have ended
		<-c.ended
	}
	c.output.Close()
	if c.result == nil {
		return cmp.Or(c.stderr.String(), "its agent ended")
	}
	return cmp.Or(c.stderr.String(), fmt.Sprintf("%s ended with %v", c.cmd.Args[0], c.result))
}

// tail keeps the end of what is written to it.
type tail struct{ text []byte }

func (t *tail) Write(p []byte) (int, error) {
	const keep = 2048
	t.text = append(t.text, p...)
	t.text = t.text[max(0, len(t.text)-keep):]
	return len(p), nil
}

func (t *tail) String() string { return strings.Join(strings.Fields(string(t.text)), " ") }
