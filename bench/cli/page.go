package cli

import (
	"time"

	"github.com/raftbench/raftbench/bench/internal/analysis/report"
)

// livePage keeps report.html up to date during a run. It is written only between trials, so that it disturbs none.
type livePage struct {
	dir string
	due time.Time
}

// refresh skips a turn where writing the page would take more than a twentieth of the run's time.
func (p *livePage) refresh() {
	if began := time.Now(); !began.Before(p.due) {
		_ = report.WriteHTML(p.dir) // the run's last write reports any failure
		p.due = began.Add(20 * time.Since(began))
	}
}
