package backendtest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"

	"github.com/raftbench/raftbench/backends"
)

// Outcome is how one case went.
type Outcome struct {
	Case     string `json:"case"`
	Expected string `json:"expected"`
	// Needs names the capability that the backend lacks, if the case was skipped.
	Needs string `json:"needs,omitempty"`
	// Happened says how the backend failed the case. It is empty otherwise.
	Happened []string `json:"happened,omitempty"`
	// Log is the end of the nodes' log, after a failure.
	Log string `json:"log,omitempty"`
}

// UsageError means that the backend cannot be tested as asked, and that no case has run.
type UsageError struct{ error }

// Check is [Run] outside a test. It runs one case at a time, with the nodes' files under dir, and reports each. It
// returns an error if it cannot go on, as when ctx ends, and not because a case fails.
func Check(ctx context.Context, f backends.Factory, dir string, report func(Outcome), opts ...Option) error {
	s := newSettings(f, opts)
	s.ctx = ctx
	if err := s.prepare(); err != nil {
		return UsageError{err}
	}
	for _, tc := range s.cases() {
		r := &recorder{dir: filepath.Join(dir, tc.name)}
		r.Outcome = Outcome{Case: tc.name, Expected: tc.expected, Needs: tc.needs.missing(s.factory)}
		if r.Needs == "" {
			if err := r.run(tc, s); err != nil {
				return err
			}
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		report(r.Outcome)
	}
	return nil
}

// recorder takes the place of testing.T.
type recorder struct {
	Outcome
	dir string
}

func (r *recorder) run(tc testCase, s settings) error {
	if err := os.Mkdir(r.dir, 0o700); err != nil {
		return err
	}
	var wg sync.WaitGroup
	wg.Go(func() { tc.execute(r, s) }) // Fatalf ends its goroutine
	wg.Wait()
	return os.RemoveAll(r.dir)
}

func (r *recorder) Helper()         {}
func (r *recorder) TempDir() string { return r.dir }
func (r *recorder) Failed() bool    { return len(r.Happened) > 0 }

func (r *recorder) Logf(format string, args ...any) { r.Log += fmt.Sprintf(format, args...) }

func (r *recorder) Errorf(format string, args ...any) {
	r.Happened = append(r.Happened, fmt.Sprintf(format, args...))
}

func (r *recorder) Fatalf(format string, args ...any) {
	r.Errorf(format, args...)
	runtime.Goexit()
}
