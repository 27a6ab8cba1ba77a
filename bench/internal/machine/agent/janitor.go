package agent

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/raftbench/raftbench/bench/internal/machine/crashfs"
)

// JanitorRole is the argument of the child command that makes a process a janitor.
const JanitorRole = "janitor"

// scratchPrefix begins the name of every trial's folder.
const scratchPrefix = "raftbench-data-"

// janitor is a process that unmounts and deletes a trial's folder if the agent dies before it can, as on SIGKILL.
type janitor struct {
	cmd *exec.Cmd
	// lifeline is a pipe to the janitor, which the agent and each child hold open. It closes when the last of them
	// has ended, so nothing writes to the folder any more when the janitor starts on it.
	lifeline *os.File
}

func startJanitor(dir string) (*janitor, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	input, lifeline, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer input.Close()
	cmd := exec.Command(program, "child", JanitorRole)
	cmd.Stdin = input
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // out of reach of the signals that end the agent's group
	if _, err = lifeline.WriteString(dir); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, errors.Join(err, lifeline.Close())
	}
	return &janitor{cmd, lifeline}, nil
}

// dismiss ends a janitor that is not needed, since the agent has cleaned up itself.
func (j *janitor) dismiss() {
	if j != nil {
		_ = j.cmd.Process.Kill() // fails only if it has ended
		_ = j.cmd.Wait()
		j.lifeline.Close()
	}
}

// RunJanitor is the main function of a janitor. It reads the folder's path from standard input, to the end.
func RunJanitor() error {
	signal.Ignore(syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM)
	dir, err := io.ReadAll(os.Stdin)
	if err != nil {
		return err
	}
	if !strings.HasPrefix(filepath.Base(string(dir)), scratchPrefix) {
		return errors.New("this command is for raftbench to start")
	}
	return removeScratch(string(dir))
}

// removeScratch deletes a trial's folder, once its children have ended.
func removeScratch(dir string) error {
	return errors.Join(crashfs.UnmountBelow(dir, "."), os.RemoveAll(dir))
}
