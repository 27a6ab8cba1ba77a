package compare

import (
	"fmt"
	"slices"
	"strings"

	"github.com/raftbench/raftbench/results"
)

// match pairs the backends of two runs by work and label. Two runs of one backend each are paired whatever it is called.
func match(base, next *results.Summary) []pair {
	single := len(labels(base)) == 1 && len(labels(next)) == 1
	nextCases := Cases(next.Trials)
	byWork := map[string]*Case{}
	for _, c := range nextCases {
		byWork[workKey(c.work)] = c
	}
	var pairs []pair
	taken := map[*Group]bool{}
	for _, c := range Cases(base.Trials) {
		for _, g := range c.Groups {
			p := pair{c: c, base: g}
			if other := byWork[workKey(c.work)]; other != nil {
				if p.next = other.group(g.Label); single {
					p.next = other.Groups[0]
				}
			}
			taken[p.next] = true
			pairs = append(pairs, p)
		}
	}
	for _, c := range nextCases {
		for _, g := range c.Groups {
			if !taken[g] {
				pairs = append(pairs, pair{c: c, next: g})
			}
		}
	}
	return pairs
}

func labels(s *results.Summary) map[string]bool {
	set := map[string]bool{}
	for _, t := range s.Trials {
		set[t.Label] = true
	}
	return set
}

// sameWork says how the runs' work differs. Work that a run lacks only because it was cut short is no difference.
func sameWork(base, next *results.Summary, pairs []pair) error {
	baseOnly, nextOnly := lacking(base, next), lacking(next, base)
	switch {
	case len(baseOnly) > 0 && len(nextOnly) > 0:
		return workError(baseOnly[0], nextOnly)
	case len(baseOnly) > 0 && !CutShort(next):
		return fmt.Errorf("they did different work: only the first ran %q", baseOnly[0].Title)
	case len(nextOnly) > 0 && !CutShort(base):
		return fmt.Errorf("they did different work: only the second ran %q", nextOnly[0].Title)
	case !slices.ContainsFunc(pairs, func(p pair) bool { return p.base != nil && p.next != nil }):
		return fmt.Errorf("they have no backend in common")
	}
	return nil
}

// lacking returns the cases of a that b does not have.
func lacking(a, b *results.Summary) []*Case {
	has := map[string]bool{}
	for i := range b.Trials {
		has[workKey(Work(&b.Trials[i]))] = true
	}
	return slices.DeleteFunc(Cases(a.Trials), func(c *Case) bool { return has[workKey(c.work)] })
}

func workError(c *Case, others []*Case) error {
	nearest := slices.MinFunc(others, func(a, b *Case) int {
		return len(Differences(c.work, a.work)) - len(Differences(c.work, b.work))
	})
	var parts []string
	for _, d := range Differences(c.work, nearest.work) {
		parts = append(parts, fmt.Sprintf("%s is %s, then %s", d.Key, d.Values[0], d.Values[1]))
	}
	return fmt.Errorf("they did different work: %s", strings.Join(parts, "; "))
}

// matchLoosely joins a backend's leftover case in one run with its leftover case in the other, where it has just one
// in each. That is how people ask what five nodes cost over three.
func matchLoosely(pairs []pair) []pair {
	onlyBase, onlyNext := map[string][]int{}, map[string][]int{}
	for i, p := range pairs {
		if p.next == nil {
			onlyBase[p.base.Label] = append(onlyBase[p.base.Label], i)
		} else if p.base == nil {
			onlyNext[p.next.Label] = append(onlyNext[p.next.Label], i)
		}
	}
	for label, from := range onlyBase {
		if to := onlyNext[label]; len(from) == 1 && len(to) == 1 {
			a, b := &pairs[from[0]], &pairs[to[0]]
			joined := *a.c
			if b.c.Title != joined.Title {
				joined.Title += " → " + b.c.Title
			}
			a.c, a.next, b.next = &joined, b.next, nil
		}
	}
	return slices.DeleteFunc(pairs, func(p pair) bool { return p.base == nil && p.next == nil })
}
