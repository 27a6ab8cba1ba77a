package bft

import (
	"fmt"
	"slices"
)

// Cycle is the result of one cycle under the paper policy. Exactly one of Selected and Recovery is set.
type Cycle struct {
	Limit       float64            `json:"limit"`
	Reliability map[string]float64 `json:"reliability"`
	Faulty      []string           `json:"faulty"`
	Late        []string           `json:"late"`
	Selected    *string            `json:"selected"`
	Recovery    *string            `json:"recovery"` // why backward recovery is needed
	Matrices    []Matrix           `json:"matrices,omitempty"`
}

// paper is what the policy carries from one cycle to the next.
type paper struct {
	*Script
	scores          []float64
	limit, min, max float64
}

// Run plays the script.
func (s *Script) Run() []Cycle {
	p := paper{Script: s, scores: slices.Repeat([]float64{1}, len(s.nodes)), min: s.minScore, max: s.maxScore}
	cycles := make([]Cycle, len(s.cycles))
	for i, behaviour := range s.cycles {
		cycles[i] = p.cycle(behaviour)
	}
	return cycles
}

func (p *paper) cycle(b behaviour) Cycle {
	if b.limit > 0 {
		p.limit = b.limit
	}
	c := Cycle{Limit: p.limit, Reliability: map[string]float64{}, Faulty: []string{}, Late: []string{}}
	c.Matrices = exchange(len(p.nodes), b.send, b.relay)
	var candidates []candidate
	allBelow := true
	for i, n := range p.nodes {
		c.Matrices[i].Node = n.name
		faulty, late := markedFaulty(c.Matrices, i), b.times[i] > p.limit
		if faulty {
			c.Faulty = append(c.Faulty, n.name)
		}
		if late {
			c.Late = append(c.Late, n.name)
		}
		exact, rounded := rescore(p.scores[i], p.factor, !faulty && !late)
		p.scores[i], c.Reliability[n.name] = rounded, rounded
		allBelow = allBelow && below(exact, p.min)
		if !faulty && !late && !below(exact, p.min) {
			candidates = append(candidates, candidate{uint64(i), rounded, n.address})
		}
	}
	best, found := selectNode(candidates)
	if reason := p.recovery(c, allBelow, best, found); reason != "" {
		c.Recovery = &reason
	} else {
		c.Selected = new(p.nodes[best.node].name)
	}
	return c
}

// recovery gives the first reason for backward recovery, if any, and moves the limit and bounds. The article does
// not say how far they move. The limit doubles, and a bound becomes its first value times the best score.
func (p *paper) recovery(c Cycle, allBelow bool, best candidate, found bool) string {
	m := len(p.nodes)
	if len(c.Late) == m {
		p.limit *= 2
	}
	if allBelow {
		p.min, p.max = round(slices.Max(p.scores)*p.minScore), round(slices.Max(p.scores)*p.maxScore)
	}
	switch {
	case 3*len(c.Faulty) >= m:
		return fmt.Sprintf("%d of %d nodes are faulty", len(c.Faulty), m)
	case len(c.Late) == m:
		return "all nodes are late"
	case allBelow:
		return "all nodes are below the lower bound"
	case !found:
		return "no node is correct, timely and above the lower bound"
	case below(best.score, p.systemLevel):
		return "the best reliability is under the system level"
	case below(p.max, best.score):
		p.max = round(best.score * p.maxScore)
		return "the best reliability is over the upper bound"
	}
	return ""
}

// behaviour is what the nodes do in one cycle, by their index.
type behaviour struct {
	limit                      float64 // 0 keeps the last one
	times                      map[int]float64
	equivocates, lies, garbles []int
}

// send gives node i the true value i+1. False values are made to be told apart in a printed matrix.
func (b behaviour) send(from, to int) int {
	switch {
	case from != to && slices.Contains(b.equivocates, from):
		return 100*(from+1) + to + 1
	case slices.Contains(b.lies, from):
		return 100 * (from + 1)
	}
	return from + 1
}

func (b behaviour) relay(from, to, _, received int) int {
	if slices.Contains(b.garbles, from) {
		return -(100*(from+1) + to + 1)
	}
	return received
}
