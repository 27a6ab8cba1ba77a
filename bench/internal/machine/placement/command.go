package placement

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/raftbench/raftbench/bench/internal/machine/agent"
)

// output runs ssh or kubectl to its end. If that fails, the error is what the program said.
func output(ctx context.Context, cmd *exec.Cmd, input io.Reader) ([]byte, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdin, cmd.Stdout, cmd.Stderr = input, &stdout, &stderr
	cmd.WaitDelay = time.Second // ssh's ControlPersist leaves a process behind that holds standard error
	ended := make(chan error, 1)
	if err := agent.StartTied(cmd, func(err error) { ended <- err }); err != nil {
		return nil, err
	}
	select {
	case err := <-ended:
		if err == nil || errors.Is(err, exec.ErrWaitDelay) {
			return stdout.Bytes(), nil
		}
		if said := strings.Join(strings.Fields(stderr.String()), " "); said != "" {
			return nil, errors.New(said)
		}
		return nil, fmt.Errorf("%s: %w", cmd.Args[0], err)
	case <-ctx.Done():
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // with its proxies; fails only if all have ended
		<-ended                                             //nolint:errcheck // it only says that it was killed
		return nil, context.Cause(ctx)
	}
}

// answerTimeout bounds a command that has only a few bytes to move.
const answerTimeout = 30 * time.Second

// ask is output for such a command.
func ask(ctx context.Context, cmd *exec.Cmd, input io.Reader) ([]byte, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, answerTimeout, fmt.Errorf("%s got no answer within %s", cmd.Args[0], answerTimeout))
	defer cancel()
	return output(ctx, cmd, input)
}
