package detector

import (
	"context"
	"slices"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bft"
	"github.com/raftbench/raftbench/internal/wake"
)

func (a *Audit) judgeWhenDue() {
	for {
		a.mu.Lock()
		r, out, pause := a.exchange.judge(time.Now())
		a.mu.Unlock()
		if r != nil {
			a.act(r, out)
		} else if !a.wait(pause, a.stir) {
			return
		}
	}
}

// act does what an outcome asks of this replica. Replacing a node is the controller's job.
func (a *Audit) act(r *round, out bft.Outcome) {
	a.replica.Judged(out)
	for _, f := range out.Findings {
		if f.Convicted {
			a.log.Warn("audit convicts", "accused", f.Node, "verdict", f.Verdict, "index", out.Index)
		}
	}
	own := out.Of(a.id)
	a.replica.Lock()
	defer a.replica.Unlock()
	current := r.lineage == a.lineage // if not, the verdict is on a state that is gone
	if current {
		a.promote(r.cycle, own)
	}

	a.mu.Lock()
	defer a.mu.Unlock()
	if r.Parts == 1 {
		a.state.Whole, a.state.Heard = r.Index, r.Complete()
		a.state.Clean = !slices.ContainsFunc(out.Findings, func(f bft.Finding) bool { return f.Action != "" || f.Isolated })
	}
	if !a.cfg.Recover {
		return
	}
	if out.Selected != 0 {
		a.selected = out.Selected
	}
	a.isolated.Store(own.Isolated)
	wake.Signal(a.shunned)
	if current && !a.state.Recovering && (own.Action == bft.RollBack || own.Action == bft.Restore) {
		a.state.Recovering = true
		a.workers.Go(func() { a.recover(r.lineage, own, out) })
	}
}

// promote makes the state from the start of a sweep the checkpoint, once all of that sweep has matched.
func (a *Audit) promote(c cycle, own bft.Finding) {
	if c.Part == 0 {
		a.candidate = c.saved
	}
	if !own.Swept {
		return
	}
	a.replica.Store().Unattested = false
	if a.candidate.state != nil && a.candidate.index == own.SweptFrom {
		a.checkpoint, a.candidate = a.candidate, checkpoint{}
		a.input.forget(a.checkpoint.index)
	}
}

// yieldWhenIsolated hands leadership to the selected node, whenever an isolated replica has it.
func (a *Audit) yieldWhenIsolated() {
	for pause := idle; a.wait(pause, a.shunned); {
		a.mu.Lock()
		to := a.selected
		a.mu.Unlock()
		if pause = idle; !a.Isolated() || !a.replica.Leads() || to == 0 || to == a.id {
			continue
		}
		ctx, cancel := context.WithTimeout(a.ctx, 5*time.Second)
		if err := a.backend.TransferLeader(ctx, backends.NodeID(to)); err != nil {
			a.log.Warn("an isolated leader could not yield", "to", to, "error", err)
			pause = 200 * time.Millisecond
		}
		cancel()
	}
}
