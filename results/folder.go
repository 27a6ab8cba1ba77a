package results

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/google/renameio/v2"
)

// Read returns the summary of the result folder dir. The folder may have been moved, or its run cut short. A summary
// that is damaged, or of a newer format than this build's, is an error.
func Read(dir string) (*Summary, error) {
	info, err := os.Stat(dir)
	if err != nil {
		return nil, fmt.Errorf("open result folder: %w", err)
	}
	if !info.IsDir() {
		return nil, fmt.Errorf("%s is a file; name the result folder, which holds %s", dir, SummaryFile)
	}
	path := filepath.Join(dir, SummaryFile)
	s, err := readFile[Summary](path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, notAResult(dir)
	}
	if err != nil {
		return nil, err
	}
	if s.Trials == nil {
		return nil, fmt.Errorf("%s is damaged: it has no list of trials", path)
	}
	for i := range s.Trials {
		if err := s.Trials[i].validate(); err != nil {
			return nil, fmt.Errorf("%s is damaged: trial %d %w", path, i+1, err)
		}
	}
	if s.Format == 1 {
		connections := formerConnections(s.Trials)
		for i := range s.Trials {
			s.Trials[i].Connections = max(1, min(connections, s.Trials[i].Clients))
			s.Trials[i].Groups = 1
			s.Trials[i].upgrade()
		}
	}
	return s, nil
}

// formerConnections returns the connections of a run of format 1. That was one, except for etcd, which had an option
// for their number to each endpoint. Where the backends differed it returns 1, so that they are still ranked together.
func formerConnections(trials []Trial) (all int) {
	for _, t := range trials {
		each, _ := strconv.Atoi(t.Options["connections"]) // 0 if it has no such option
		count := each * (1 + strings.Count(strings.Trim(t.Options["endpoints"], ", "), ","))
		if t.Backend != "etcd" || all != 0 && count != all {
			return 1
		}
		all = count
	}
	return all
}

// notAResult points to the folder that was probably meant: users often name runs/, or a trial's folder.
func notAResult(dir string) error {
	err := fmt.Errorf("%s is not a result folder: it has no %s", dir, SummaryFile)
	near := []string{filepath.Join(dir, "..")}
	entries, _ := os.ReadDir(dir) // only for the hint
	for _, e := range entries {
		near = append(near, filepath.Join(dir, e.Name()))
	}
	for i := len(near) - 1; i >= 0; i-- { // names begin with the time, so the newest comes first
		if _, statErr := os.Stat(filepath.Join(near[i], SummaryFile)); statErr == nil {
			return fmt.Errorf("%w (did you mean %s?)", err, near[i])
		}
	}
	return err
}

func (t *Trial) validate() error {
	switch t.Status {
	case OK, Failed, Undecided, Unsupported, Interrupted:
	default:
		return fmt.Errorf("has the unknown status %q", t.Status)
	}
	switch {
	case t.Backend == "":
		return errors.New("names no backend")
	case t.Dir != "" && !filepath.IsLocal(t.Dir):
		return fmt.Errorf("has its files outside the result folder, in %q", t.Dir)
	case t.Throughput != nil && *t.Throughput < 0, t.Latency != nil && min(t.Latency.P50, t.Latency.P99) < 0:
		return errors.New("has a negative throughput or latency")
	}
	if t.Label == "" {
		t.Label = t.Backend
	}
	return nil
}

// Write replaces the summary in dir atomically, in this build's format.
func Write(dir string, s *Summary) error {
	stamped := *s
	stamped.Format = Format
	if stamped.Trials == nil {
		stamped.Trials = []Trial{}
	}
	return writeFile(filepath.Join(dir, SummaryFile), &stamped, "  ")
}

// ReadTimeline returns the timeline in a trial's folder. The error is [fs.ErrNotExist] if the trial has none.
func ReadTimeline(trialDir string) (*Timeline, error) {
	t, err := readFile[Timeline](filepath.Join(trialDir, TimelineFile))
	if err == nil && t.Format == 1 {
		for _, p := range t.Series {
			p.Latency.markOverTimeout(p.Ops, 0)
		}
	}
	return t, err
}

// WriteTimeline stores t in a trial's folder, in this build's format.
func WriteTimeline(trialDir string, t *Timeline) error {
	stamped := *t
	stamped.Format = Format
	return writeFile(filepath.Join(trialDir, TimelineFile), &stamped, "")
}

type document interface {
	Summary | Timeline | CapacityStudy
}

// Limits on one file of a result folder. A small JSON value can take a hundred times its size in memory, so the
// values are limited too.
const (
	maxFileBytes = 256 << 20
	maxObjects   = 2_000_000
	maxValues    = 10_000_000
	maxTrials    = 100_000
)

// ReadFile reads one file of a result folder. It refuses one that is too large to be a result, or not a plain file.
func ReadFile(path string) ([]byte, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a plain file", path)
	case info.Size() > maxFileBytes:
		return nil, fmt.Errorf("%s has %d MiB, and the limit for a file of results is %d MiB", path, (info.Size()-1)>>20+1, maxFileBytes>>20)
	}
	return os.ReadFile(path)
}

// readFile looks at the format first, since a newer one may give any other field another type.
func readFile[T document](path string) (*T, error) {
	data, err := ReadFile(path)
	if err != nil {
		return nil, err
	}
	if bytes.Count(data, []byte("{")) > maxObjects || bytes.Count(data, []byte(",")) > maxValues {
		return nil, fmt.Errorf("%s is past the limit of %d objects or %d values for a file of results", path, maxObjects, maxValues)
	}
	var head struct {
		Format int        `json:"format"`
		Trials []struct{} `json:"trials"` // only counted
	}
	switch err := json.Unmarshal(data, &head); {
	case head.Format > Format:
		return nil, fmt.Errorf("%s has format %d, but this raftbench reads up to format %d: use a newer raftbench",
			path, head.Format, Format)
	case err != nil:
		return nil, fmt.Errorf("%s is damaged: %w", path, err)
	case head.Format < 1:
		return nil, fmt.Errorf("%s is damaged, or not raftbench's: it names no format", path)
	case len(head.Trials) > maxTrials:
		return nil, fmt.Errorf("%s has %d trials, and the limit is %d", path, len(head.Trials), maxTrials)
	}
	var doc T
	if err := json.Unmarshal(data, &doc); err != nil {
		return nil, fmt.Errorf("%s is damaged: %w", path, err)
	}
	return &doc, nil
}

func writeFile[T document](path string, doc *T, indent string) error {
	var data bytes.Buffer
	enc := json.NewEncoder(&data)
	enc.SetIndent("", indent)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(doc); err != nil {
		return fmt.Errorf("encode %s: %w", path, err)
	}
	if err := renameio.WriteFile(path, data.Bytes(), 0o644, renameio.WithTempDir(filepath.Dir(path))); err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return nil
}
