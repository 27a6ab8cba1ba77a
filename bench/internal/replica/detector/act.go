package detector

import (
	"context"
	"slices"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bft"
)

func (g *Group) judgeAllDue() time.Duration {
	for {
		g.mu.Lock()
		r, out, pause := g.exchange.judge(time.Now())
		g.mu.Unlock()
		if r == nil {
			return pause
		}
		g.act(r, out)
	}
}

// act does what an outcome asks of this replica. Replacing a node is the controller's job.
func (g *Group) act(r *round, out bft.Outcome) {
	g.replica.Judged(out)
	for _, f := range out.Findings {
		if f.Convicted {
			g.log.Warn("the detector convicts a node", "accused", f.Node, "verdict", f.Verdict, "index", out.Index)
		}
	}
	own := out.Of(g.node.id)
	g.replica.Lock()
	defer g.replica.Unlock()
	current := r.generation == g.generation // if not, the state that was judged has since been replaced
	if current {
		g.promote(r.cycle, own)
	}
	g.settled = !slices.ContainsFunc(out.Findings, func(f bft.Finding) bool { return !f.Swept || f.Verdict != bft.Correct })

	g.mu.Lock()
	defer g.mu.Unlock()
	if r.Parts == 1 {
		g.state.Whole, g.state.Heard = r.Index, r.Complete()
		g.state.Clean = !slices.ContainsFunc(out.Findings, func(f bft.Finding) bool { return f.Action != "" || f.Isolated })
	}
	if !g.node.cfg.Recover {
		return
	}
	if out.Selected != 0 {
		g.selected = out.Selected
	}
	if g.isolated.Store(own.Isolated); own.Isolated {
		g.yielding.wake()
	}
	if current && !g.state.Recovering && (own.Action == bft.RollBack || own.Action == bft.Restore) {
		g.state.Recovering = true
		g.node.spawn(func() { g.recover(r.generation, own, out) })
	}
}

// promote makes the state from the start of a sweep the checkpoint, once all of that sweep has matched.
func (g *Group) promote(c cycle, own bft.Finding) {
	if c.Part == 0 {
		g.candidate = c.saved
	}
	if !own.Swept {
		return
	}
	g.replica.Store().Unattested = false
	if g.candidate.state != nil && g.candidate.index == own.SweptFrom {
		g.checkpoint, g.candidate = g.candidate, checkpoint{}
		g.input.forget(g.checkpoint.index)
	}
}

// yieldIfIsolated hands leadership to the selected node, if an isolated replica has it.
func (g *Group) yieldIfIsolated() time.Duration {
	g.mu.Lock()
	to := g.selected
	g.mu.Unlock()
	if !g.Isolated() || !g.replica.Leads() || to == 0 || to == g.node.id {
		return untilWoken
	}
	ctx, cancel := context.WithTimeout(g.node.ctx, 5*time.Second)
	defer cancel()
	if err := g.backend.TransferLeader(ctx, backends.NodeID(to)); err != nil {
		g.log.Warn("an isolated leader could not yield", "to", to, "error", err)
		return 200 * time.Millisecond
	}
	return untilWoken
}
