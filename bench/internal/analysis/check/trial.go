package check

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/raftbench/raftbench/internal/textfile"
)

// Counterexample is the name of the drawing that Trial leaves in the trial's folder when the verdict is No.
const Counterexample = "counterexample.html"

// skewFile keeps a trial's allowance for skew, so that checking its folder again gives the same verdict.
const skewFile = "clock-skew.json"

type skewRecord struct {
	Format int           `json:"format"`
	Skew   time.Duration `json:"skew_ns"`
}

// Trial checks the files history-*.bin in dir, one for each load generator. A file that is damaged or was never
// closed is an error, since missing writes would pass for a violation.
func Trial(ctx context.Context, dir string, options Options) (Verdict, error) {
	paths, err := historyFiles(dir)
	if err != nil {
		return Verdict{}, err
	}
	var skew time.Duration // one generator has one clock
	if len(paths) > 1 {
		if skew, err = recordSkew(filepath.Join(dir, skewFile), options.Skew); err != nil {
			return Verdict{}, err
		}
	}
	src, err := openSpool(paths, int64(skew))
	if err != nil {
		return Verdict{}, err
	}
	defer src.close()
	verdict, err := judge(ctx, src, options.Budget)
	if err != nil {
		return Verdict{}, fmt.Errorf("checking %s: %w", dir, err)
	}
	if verdict.Linearizable == No {
		if err := verdict.Draw(filepath.Join(dir, Counterexample)); err != nil {
			verdict.Reason += "; " + err.Error() // the verdict matters more than its picture
		}
	}
	return verdict, nil
}

func historyFiles(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("looking for histories: %w", err)
	}
	var paths []string
	for _, entry := range entries {
		if name := entry.Name(); strings.HasPrefix(name, "history-") && strings.HasSuffix(name, ".bin") {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	if len(paths) == 0 {
		return nil, fmt.Errorf("%s holds no history-*.bin: name the folder of one trial, "+
			"and run with keep_history set to always to keep the history of a trial that passes", dir)
	}
	return paths, nil
}

// recordSkew returns the given skew, or if that is zero the one that was given first.
func recordSkew(path string, given time.Duration) (time.Duration, error) {
	text, err := textfile.Read(path, textfile.Limit)
	record := skewRecord{Format: 1}
	switch {
	case errors.Is(err, fs.ErrNotExist) && given > 0:
		err = os.WriteFile(path, fmt.Appendf(nil, "{\"format\": 1, \"skew_ns\": %d}\n", given), 0o644)
	case errors.Is(err, fs.ErrNotExist):
		err = nil
	case err == nil:
		err = json.Unmarshal(text, &record)
	}
	if err != nil {
		return 0, fmt.Errorf("keeping the clock skew in %s: %w", path, err)
	}
	if record.Format != 1 || record.Skew < 0 {
		return 0, fmt.Errorf("%s is not a record of clock skew that this raftbench can read", path)
	}
	if given > 0 {
		return given, nil
	}
	return record.Skew, nil
}
