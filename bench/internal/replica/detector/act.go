package detector

import (
	"context"
	"slices"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bft"
	"github.com/raftbench/raftbench/internal/wake"
)

func (d *Detector) judgeWhenDue() {
	for {
		d.mu.Lock()
		r, out, pause := d.exchange.judge(time.Now())
		d.mu.Unlock()
		if r != nil {
			d.act(r, out)
		} else if !d.wait(pause, d.judgeWake) {
			return
		}
	}
}

// act does what an outcome asks of this replica. Replacing a node is the controller's job.
func (d *Detector) act(r *round, out bft.Outcome) {
	d.replica.Judged(out)
	for _, f := range out.Findings {
		if f.Convicted {
			d.log.Warn("the detector convicts a node", "accused", f.Node, "verdict", f.Verdict, "index", out.Index)
		}
	}
	own := out.Of(d.id)
	d.replica.Lock()
	defer d.replica.Unlock()
	current := r.generation == d.generation // if not, the state that was judged has since been replaced
	if current {
		d.promote(r.cycle, own)
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	if r.Parts == 1 {
		d.state.Whole, d.state.Heard = r.Index, r.Complete()
		d.state.Clean = !slices.ContainsFunc(out.Findings, func(f bft.Finding) bool { return f.Action != "" || f.Isolated })
	}
	if !d.cfg.Recover {
		return
	}
	if out.Selected != 0 {
		d.selected = out.Selected
	}
	d.isolated.Store(own.Isolated)
	wake.Signal(d.yieldWake)
	if current && !d.state.Recovering && (own.Action == bft.RollBack || own.Action == bft.Restore) {
		d.state.Recovering = true
		d.workers.Go(func() { d.recover(r.generation, own, out) })
	}
}

// promote makes the state from the start of a sweep the checkpoint, once all of that sweep has matched.
func (d *Detector) promote(c cycle, own bft.Finding) {
	if c.Part == 0 {
		d.candidate = c.saved
	}
	if !own.Swept {
		return
	}
	d.replica.Store().Unattested = false
	if d.candidate.state != nil && d.candidate.index == own.SweptFrom {
		d.checkpoint, d.candidate = d.candidate, checkpoint{}
		d.input.forget(d.checkpoint.index)
	}
}

// yieldWhenIsolated hands leadership to the selected node, whenever an isolated replica has it.
func (d *Detector) yieldWhenIsolated() {
	for pause := untilWoken; d.wait(pause, d.yieldWake); {
		d.mu.Lock()
		to := d.selected
		d.mu.Unlock()
		if pause = untilWoken; !d.Isolated() || !d.replica.Leads() || to == 0 || to == d.id {
			continue
		}
		ctx, cancel := context.WithTimeout(d.ctx, 5*time.Second)
		if err := d.backend.TransferLeader(ctx, backends.NodeID(to)); err != nil {
			d.log.Warn("an isolated leader could not yield", "to", to, "error", err)
			pause = 200 * time.Millisecond
		}
		cancel()
	}
}
