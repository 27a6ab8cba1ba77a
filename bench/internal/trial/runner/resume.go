package runner

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/renameio/v2"
	"github.com/zeebo/xxh3"

	"github.com/raftbench/raftbench/bench/internal/exit"
	"github.com/raftbench/raftbench/bench/internal/machine/agent"
	"github.com/raftbench/raftbench/bench/internal/suite"
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/internal/disk"
	"github.com/raftbench/raftbench/results"
)

const manifestFile = "resume.json"

// Manifest says how a result folder was begun, so that it can only be finished in the same way. Only the build that wrote
// it reads it.
type Manifest struct {
	Build   string   `json:"build"`   // a hash of the program; a version would not tell two working copies apart
	Trials  string   `json:"trials"`  // the suite's digest
	Command []string `json:"command"` // Config.Command
	Profile bool     `json:"profile,omitempty"`
	DataDir string   `json:"data_dir,omitempty"`
	// Halted names the trial that a lost machine, a full disk or the like ended, along with the run. It is run again.
	Halted string `json:"halted,omitempty"`
	// Spent is what the run has taken of each service's space. Its budget is for the whole run, so resuming does not renew it.
	Spent map[string]int64 `json:"spent,omitempty"`
}

func cannotResume(dir, format string, args ...any) error {
	return exit.With(exit.BadInput, fmt.Errorf("--resume %s: %w", dir, fmt.Errorf(format, args...)))
}

// ReadManifest returns the manifest of a folder that this build has begun.
func ReadManifest(dir string) (m Manifest, err error) {
	if _, err := results.Read(dir); err != nil {
		return m, exit.With(exit.BadInput, fmt.Errorf("--resume: %w", err))
	}
	text, err := results.ReadFile(filepath.Join(dir, manifestFile))
	if err == nil {
		err = json.Unmarshal(text, &m)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return m, cannotResume(dir, "%s: %w", manifestFile, err)
	}
	build, err := buildHash()
	if err == nil && (m.Build != build || len(m.Command) == 0) {
		err = cannotResume(dir, "another build of raftbench began it, and the trials of two builds are not comparable: use that build, or run its %s anew", results.SuiteFile)
	}
	return m, err
}

func buildHash() (string, error) {
	path, err := os.Executable()
	if err != nil {
		return "", err
	}
	program, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer program.Close()
	hash := xxh3.New()
	_, err = io.Copy(hash, program)
	return fmt.Sprintf("%016x", hash.Sum64()), err
}

func (r *Runner) writeManifest() error {
	text, err := json.MarshalIndent(r.manifest, "", "  ")
	if err != nil {
		return err
	}
	return renameio.WriteFile(filepath.Join(r.Dir, manifestFile), append(text, '\n'), 0o644, renameio.WithTempDir(r.Dir))
}

// prepare locks the folder until Close, or until the process dies. When resuming, it also compares the settings.
func (r *Runner) prepare() (err error) {
	folder, err := os.Open(r.Dir)
	if err != nil {
		return err
	}
	// Some network file systems cannot lock a folder. That is no reason not to run.
	if r.lock, err = disk.LockOpened(folder); errors.Is(err, disk.ErrLocked) {
		return cannotResume(r.Dir, "it is still running")
	}
	now := Manifest{Trials: r.Suite.Digest(), Command: r.Command, Profile: r.Profile, DataDir: r.Placement.DataDir}
	if now.DataDir != "" && !r.Placement.Remote() {
		if now.DataDir, err = filepath.Abs(now.DataDir); err != nil {
			return err
		}
	}
	if !r.Resume {
		r.manifest = now
		r.manifest.Build, err = buildHash()
		return err
	}
	if r.manifest, err = ReadManifest(r.Dir); err != nil {
		return err
	}
	switch then := r.manifest; {
	case !slices.Equal(now.Command, then.Command):
		return cannotResume(r.Dir, "it was begun by %q, and this is %q", strings.Join(then.Command, " "), strings.Join(now.Command, " "))
	case now.Trials != then.Trials:
		return cannotResume(r.Dir, "the settings differ from those that it was begun with: %s", r.changedSetting())
	case now.Profile && !then.Profile:
		return cannotResume(r.Dir, "it was begun without --profile")
	case now.DataDir != "" && now.DataDir != then.DataDir:
		return cannotResume(r.Dir, "it was begun with its data in %s", cmp.Or(then.DataDir, "the default place"))
	}
	r.Profile, r.Placement.DataDir = r.manifest.Profile, r.manifest.DataDir
	maps.Copy(r.spent, r.manifest.Spent)
	agent.RemoveAbandoned(r.Dir)
	return nil
}

func (r *Runner) unlock() error {
	if r.lock == nil {
		return nil
	}
	return r.lock.Close()
}

func (r *Runner) changedSetting() string {
	stored, _ := results.ReadFile(filepath.Join(r.Dir, results.SuiteFile)) // only for the hint
	before := strings.Split(string(stored), "\n")
	for line := range strings.SplitSeq(string(r.Suite.YAML()), "\n") {
		if !slices.Contains(before, line) && !strings.HasPrefix(line, "#") {
			return fmt.Sprintf("its %s has no %q", results.SuiteFile, strings.TrimSpace(line))
		}
	}
	return "its " + results.SuiteFile + ", or a file that it names, has changed"
}

// machinesText describes what must stay the same about the machines. Their names need not, as pods get new ones.
func machinesText(e results.Environment) string {
	var hosts []string
	for _, h := range e.Hosts {
		hosts = append(hosts, fmt.Sprintf("%s of %s, %s on %s/%s, data on %s", units.Count(h.Cores, "core"), h.CPU, strings.Join(h.Roles, "+"), h.OS, h.Arch, h.FileSystem))
	}
	return fmt.Sprintf("%s (%s)", e.Placement, strings.Join(hosts, "; "))
}

// takeOver continues the folder's summary, with the trials that were finished.
func (r *Runner) takeOver() error {
	stored, err := results.Read(r.Dir)
	if err != nil {
		return err
	}
	if then, now := machinesText(stored.Environment), machinesText(r.Summary.Environment); then != now {
		return cannotResume(r.Dir, "it ran on %s, and this is %s: give the same machines, with --hosts or --image if it had them", then, now)
	}
	if n := len(stored.Trials) - 1; n >= 0 && (stored.Trials[n].Status == results.Interrupted || stored.Trials[n].Dir == r.manifest.Halted) {
		if last := stored.Trials[n]; last.Status != results.Interrupted {
			stored.Warnings = append(stored.Warnings, fmt.Sprintf("The trial %s was run again, as its first attempt ended the run: %s", last.Dir, last.Reason))
		}
		stored.Trials = stored.Trials[:n]
	}
	r.Summary, r.finished = stored, stored.Trials
	return nil
}

// Replaying returns how many of the next calls of Run will return a stored result, and run nothing.
func (r *Runner) Replaying() int { return len(r.finished) }

// replay returns the stored result of the next trial. A search asks for the same trials again when it is given the same
// results, so it resumes in the same way as a list of trials does.
func (r *Runner) replay(t suite.Trial) (results.Trial, error) {
	stored := r.finished[0]
	if stored.Dir != t.Dir || stored.Clients != t.Clients || t.Pace != nil && stored.Rate != t.Pace.Rate {
		return stored, cannotResume(r.Dir, "its %s has the trial %s where the plan has %s, or has it with another load", results.SummaryFile, stored.Dir, t.Dir)
	}
	r.finished = r.finished[1:]
	return stored, nil
}

// clearFor removes what an earlier attempt at the trial has left. Before the first trial that a resumed run adds, it
// also notes the break in the summary.
func (r *Runner) clearFor(t suite.Trial) error {
	if !r.Resume {
		return nil
	}
	r.Resume, r.manifest.Halted = false, ""
	r.Summary.Warnings = append(r.Summary.Warnings,
		fmt.Sprintf("The run was interrupted, and resumed at %s with the trial %s.", time.Now().Format("2006-01-02 15:04"), t.Dir))
	return errors.Join(results.Write(r.Dir, r.Summary), r.writeManifest(), os.RemoveAll(filepath.Join(r.Dir, t.Dir)))
}

// noteHalt brings the manifest up to date after a trial. err is the error with which that trial ends the run, if any.
func (r *Runner) noteHalt(t suite.Trial, err error) error {
	if r.manifest.Spent = r.spent; err != nil {
		r.manifest.Halted = t.Dir
	}
	if unwritten := r.writeManifest(); unwritten != nil {
		return errors.Join(err, unwritten)
	}
	return err
}
