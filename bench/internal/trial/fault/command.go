package fault

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

// Command is the kind that runs the user's own programs. It needs nothing of a system, so it can break one that
// raftbench did not start.
const Command Kind = "command"

// commandTimeout keeps a command that hangs from holding the run for ever.
const commandTimeout = 10 * time.Minute

func init() {
	arguments := func(name string, field func(*Fault) *[]string) Param {
		return Param{Name: name, Program: true, Arguments: true, Parse: func(f *Fault, text string, _ Setting) (err error) {
			*field(f), err = parseArguments(text)
			return err
		}}
	}
	define(Command, Definition{
		Summary: "The program in run is run on the controller, and the one in heal when the fault ends",
		Params: []Param{
			arguments("run", func(f *Fault) *[]string { return &f.RunCommand }).required(),
			arguments("heal", func(f *Fault) *[]string { return &f.HealCommand }), length,
		},
		Check: func(f Fault, _ Selection, _ *Rehearsal) error {
			if f.For > 0 && f.HealCommand == nil {
				return errors.New("for is the time until heal is run, and there is no heal")
			}
			return nil
		},
		Play: command,
	})
}

// parseArguments reads a JSON array, which is how a suite file's list arrives, or words apart by spaces. Text with
// no space is split at "+", as the other lists of a fault are.
func parseArguments(text string) (args []string, err error) {
	if strings.HasPrefix(text, "[") {
		err = json.Unmarshal([]byte(text), &args)
	} else if strings.ContainsAny(text, "\"'`$|&;<>*\\") {
		err = errors.New("is not run by a shell: put it in a script, or in a suite file write [sh, -c, '...']")
	} else if args = strings.Fields(text); len(args) == 1 {
		args = strings.FieldsFunc(args[0], func(r rune) bool { return r == '+' })
	}
	if err == nil && (len(args) == 0 || args[0] == "") {
		err = errors.New("names no program")
	}
	return args, err
}

func command(ctx context.Context, a *Action) error {
	// Both are looked up first, so that nothing is broken that cannot be healed.
	for _, args := range [][]string{a.RunCommand, a.HealCommand} {
		if args != nil {
			if _, err := exec.LookPath(args[0]); err != nil {
				return err
			}
		}
	}
	a.begin()
	outcome, ok := execute(ctx, a.RunCommand)
	if a.saw(ok, outcome); a.HealCommand == nil {
		a.end()
		return nil
	}
	if a.For > 0 { // a command that outlasts the fault is healed at once, and has not made the controller late
		a.For = max(a.For, time.Since(a.began))
	}
	if ok {
		a.last()
	}
	// The system is the user's own, so it is healed even after a failure or Ctrl-C.
	outcome, ok = execute(context.WithoutCancel(ctx), a.HealCommand)
	if a.Record.Evidence += "; " + outcome; !ok {
		a.Warning = fmt.Sprintf("What %s broke may still be broken: %s.", a.RunCommand[0], outcome)
		return errors.New("it may not have healed: " + outcome)
	}
	return nil
}

// execute runs a program to its end, and describes that with the last line of its output. What the program leaves
// running, such as a server that it restarted, stays.
func execute(ctx context.Context, args []string) (outcome string, ok bool) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	output, err := os.CreateTemp("", "raftbench-command-") // not a pipe, which such a server would hold open
	if err != nil {
		return err.Error(), false
	}
	_ = os.Remove(output.Name()) // at once, so that it is gone however this process ends
	defer output.Close()
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = output, output, &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel, cmd.WaitDelay = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }, 10*time.Second
	if err = cmd.Run(); cmd.ProcessState == nil {
		return err.Error(), false
	}
	outcome = fmt.Sprintf("%s ended with %s", args[0], cmd.ProcessState)
	if line := lastLine(output); line != "" {
		outcome += fmt.Sprintf(" and said %q", line)
	}
	return outcome, err == nil
}

func lastLine(f *os.File) string {
	tail := make([]byte, 200)
	info, err := f.Stat()
	if err != nil {
		return ""
	}
	n, _ := f.ReadAt(tail, max(0, info.Size()-int64(len(tail)))) // a short file ends the read early
	tail = bytes.TrimSpace(tail[:n])
	return string(tail[bytes.LastIndexByte(tail, '\n')+1:])
}
