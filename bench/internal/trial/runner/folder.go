package runner

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/raftbench/raftbench/bench/internal/exit"
	"github.com/raftbench/raftbench/results"
)

// claim makes sure that no other run, earlier or at the same time, has the folder.
func claim(dir, name string) (claimed string, made bool, err error) {
	if dir == "" {
		if err = os.MkdirAll("runs", 0o755); err == nil {
			dir = filepath.Join("runs", name)
			for n := 2; ; n++ {
				if err = os.Mkdir(dir, 0o755); !errors.Is(err, fs.ErrExist) {
					break
				}
				dir = filepath.Join("runs", fmt.Sprintf("%s-%d", name, n))
			}
		}
		if err != nil {
			return "", false, fmt.Errorf("making the result folder (name another with --out): %w", err)
		}
		return dir, true, nil
	}
	taken := exit.With(exit.BadInput, fmt.Errorf("--out %s is not empty: name a new folder, or finish its run with --resume", dir))
	entries, err := os.ReadDir(dir)
	if made = errors.Is(err, fs.ErrNotExist); err != nil && !made {
		return "", false, exit.With(exit.BadInput, fmt.Errorf("--out: %w", err))
	}
	if len(entries) > 0 {
		return "", false, taken
	}
	var f *os.File
	if err = os.MkdirAll(dir, 0o755); err == nil {
		f, err = os.OpenFile(filepath.Join(dir, results.SuiteFile), os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o644)
	}
	if errors.Is(err, fs.ErrExist) {
		return "", false, taken
	}
	if err != nil {
		return "", false, fmt.Errorf("writing to the result folder: %w", err)
	}
	return dir, made, f.Close()
}

// release leaves a claimed folder as it was found, since nothing was measured.
func release(dir string, made bool) {
	for _, name := range []string{results.SuiteFile, results.SummaryFile, manifestFile} {
		_ = os.Remove(filepath.Join(dir, name)) // it may not have been written
	}
	if made {
		_ = os.Remove(dir)
	}
}
