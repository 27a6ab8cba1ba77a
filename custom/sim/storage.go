package sim

import (
	"github.com/raftbench/raftbench/custom/internal/core"
	"github.com/raftbench/raftbench/custom/internal/replica"
)

// write is one group's part of a sync.
type write struct {
	*core.Write
	in *instance
}

// startWrite has a write join the next sync. That reads its bytes only later, and reports it later still, as a disk's
// goroutine would. A core that reuses them too soon is found out.
func (in *instance) startWrite() {
	w := in.node.NextWrite()
	if w == nil {
		return
	}
	if len(w.Entries) > 0 {
		in.faultPoint(writing)
	}
	if in.writing = append(in.writing, write{w, in}); len(in.writing) > 1 {
		in.faultPoint(writingGroups)
		return
	}
	in.schedule(in.workTime(in.syncTime), in.process, in.finishSync)
}

func (p *process) finishSync() {
	if p.failed(p.persist()) {
		return
	}
	p.reached[sharedSync] = p.reached[sharedSync] || len(p.writing) > 1
	for _, w := range p.writing {
		w.in.later(p.upTo(p.syncTime/8), w.in.saved)
	}
	p.writing = p.writing[:0]
	p.startReclaim()
}

func (p *process) persist() error {
	p.pending = p.pending[:0]
	for _, w := range p.writing {
		p.current = w.in
		w.in.oracle.checkEntries(p.id, w.Entries)
		p.pending = append(p.pending, replica.Pending{Replica: w.in.node, Write: w.Write})
	}
	if p.shared == nil {
		return p.pending[0].Replica.Persist(p.pending[0].Write)
	}
	return p.shared.Persist(p.pending)
}

// startReclaim has the shared log rewrite the groups that pin its oldest segments, at some point between other writes.
func (p *process) startReclaim() {
	if p.shared == nil || p.reclaiming || !p.shared.WantsReclaim() {
		return
	}
	p.reclaiming = true
	p.faultPoint(reclaiming)
	p.schedule(p.workTime(p.syncTime), p, func() {
		if p.reclaiming = false; !p.failed(p.reclaim()) {
			p.startReclaim()
		}
	})
}

func (p *process) reclaim() error {
	before := p.shared.Rewritten()
	err := p.shared.Reclaim()
	if p.shared.Rewritten() > before {
		p.trace("%d rewrites quiet groups", p.id)
		p.rewrote, p.reached[rewrite] = true, true
		p.faultPoint(rewritten)
	}
	return err
}

// startFetch reads evicted entries back later, and hands them over later still.
func (in *instance) startFetch() {
	f := in.node.NextFetch()
	if f == nil {
		return
	}
	in.later(in.workTime(in.syncTime/8), func() {
		in.node.Load(f)
		in.later(in.upTo(in.syncTime/8), func() {
			if in.chance(0.1) {
				in.node.ForgetFetched()
			}
			in.failed(in.node.Fetched(f))
		})
	})
}
