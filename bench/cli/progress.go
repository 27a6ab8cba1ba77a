package cli

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/jedib0t/go-pretty/v6/text"
	"golang.org/x/term"

	"github.com/raftbench/raftbench/bench/internal/analysis/compare"
	"github.com/raftbench/raftbench/bench/internal/trial/runner"
	"github.com/raftbench/raftbench/bench/internal/trial/sampler"
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

// progress keeps one live line on a terminal. A pipe gets a plain line now and then. Neither gets colour.
type progress struct {
	w        io.Writer
	width    int // of the terminal; 0 for a pipe
	total    int // 0 if not known
	finished int
	printed  time.Time
}

func newProgress(w io.Writer, total int) *progress {
	p := &progress{w: w, total: total, printed: time.Now()}
	if f, ok := w.(*os.File); ok && os.Getenv("TERM") != "dumb" {
		p.width, _, _ = term.GetSize(int(f.Fd())) // 0 unless it is a terminal
	}
	return p
}

func (p *progress) prefix(dir string) string {
	if p.total == 0 {
		return dir
	}
	return fmt.Sprintf("[%d/%d] %s", p.finished+1, p.total, dir)
}

func (p *progress) update(now runner.Progress) {
	line := p.prefix(now.Trial.Dir) + ": " + now.Stage
	if now.Stage == runner.Measuring {
		line = p.prefix(now.Trial.Dir) + ": " + liveLine(now.Live, now.Trial.Duration)
	}
	if p.width > 0 {
		fmt.Fprint(p.w, "\r\x1b[K", text.Trim(line, p.width-1))
	} else if time.Since(p.printed) > 20*time.Second {
		p.printed = time.Now()
		fmt.Fprintln(p.w, line)
	}
}

// liveLine puts what matters most first, since a narrow terminal cuts the end off.
func liveLine(now sampler.Live, window time.Duration) string {
	var parts []string
	for _, kind := range slices.Compact(slices.Sorted(slices.Values(now.Faults))) {
		parts = append(parts, "["+string(kind)+"]")
	}
	if errors := now.Load.Failed + now.Load.Unknown; errors > 0 {
		parts = append(parts, units.Count(int(errors), "error"))
	}
	parts = append(parts, units.Rate(now.Rate), "p99 "+units.Format(results.P99, now.Load.P99Micros()), units.Number(float64(now.Load.Waiting))+" waiting")
	if left := window - now.At; left > 0 {
		parts = append(parts, roughly(left).String()+" left")
	}
	return strings.Join(parts, ", ")
}

func (p *progress) clear() {
	if p.width > 0 {
		fmt.Fprint(p.w, "\r\x1b[K")
	}
}

func (p *progress) done(t results.Trial) {
	parts := []string{string(t.Status)}
	if t.Throughput != nil && t.Latency != nil {
		parts = append(parts, units.Number(*t.Throughput)+"/s", "p99 "+units.Format(results.P99, *results.P99.Of(&t)))
	}
	if t.Ops != nil && t.Ops.Errors() > 0 {
		parts = append(parts, "errors in "+compare.Errors([]*results.Trial{&t}))
	}
	if t.Reason != "" {
		parts = append(parts, t.Reason)
	}
	p.clear()
	fmt.Fprintf(p.w, "%s: %s\n", p.prefix(t.Dir), strings.Join(parts, ", "))
	p.finished, p.printed = p.finished+1, time.Now()
}
