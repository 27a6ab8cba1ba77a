package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"
)

// The values of Verdict.Linearizable.
const (
	Yes     = "yes"
	No      = "no"
	Unknown = "unknown"
)

// DefaultBudget is the Budget of Options that name none.
const DefaultBudget = time.Minute

// storeSearchOperations is the most that a search of a whole group is tried on.
const storeSearchOperations = 20_000

// ErrEmpty is the error for a history with no operations, which proves nothing.
var ErrEmpty = errors.New("the history holds no operations")

// Options tune a check.
type Options struct {
	// Skew is the most by which two clocks of the history can differ.
	Skew time.Duration
	// Budget bounds the closer look that follows a failed replay. The replay, and the count of lost writes, always
	// run to their end.
	Budget time.Duration
	// Initial, if set, is the value that every key of a history in text starts with.
	Initial *string
}

// Verdict is the result of a check.
type Verdict struct {
	Linearizable string
	Operations   int64
	ReadBack     bool // the history has a read-back, without which LostWrites is not measured
	LostWrites   int64
	Reason       string // for No and Unknown
	Drawing      string // the file that Draw last wrote

	violation *violation
	describer describer
}

func judge(ctx context.Context, src source, budget time.Duration) (Verdict, error) {
	r, err := runReplay(ctx, src)
	if err != nil {
		return Verdict{}, err
	}
	if r.operations == 0 {
		return Verdict{}, ErrEmpty
	}
	verdict := Verdict{Linearizable: Yes, Operations: r.operations, ReadBack: r.readBack, describer: describer{src}}
	if r.proven() {
		return verdict, nil
	}
	budget = cmp.Or(budget, DefaultBudget)
	limited, cancel := context.WithTimeout(ctx, budget)
	defer cancel()
	found, doubt, err := recheck(limited, src, r)
	if found == nil && r.revisions.conflict != nil {
		found = r.revisions.violation(verdict.describer)
	}
	switch {
	case ctx.Err() != nil:
		return Verdict{}, ctx.Err()
	case found != nil:
		verdict.Linearizable, verdict.Reason, verdict.violation = No, found.reason, found
		if r.table.groupCount() > 1 {
			verdict.Reason = fmt.Sprintf("group %d: %s", r.table.group(found.events[0].key)+1, found.reason)
		}
	case err == nil && doubt == "":
		return verdict, nil
	case limited.Err() != nil:
		verdict.Linearizable, verdict.Reason = Unknown, fmt.Sprintf("the search for an order ran out of its %v", budget)
	case err != nil:
		return Verdict{}, err
	default:
		verdict.Linearizable, verdict.Reason = Unknown, doubt
	}
	verdict.LostWrites, err = countLost(ctx, src, r)
	return verdict, err
}

// recheck judges a history whose replay failed. With neither a violation nor a doubt, it is linearizable.
func recheck(ctx context.Context, src source, r *replay) (found *violation, doubt string, err error) {
	d := describer{src}
	if e := r.malformedScan; e != nil {
		reason := d.cite(e) + " has items out of order, before its first key, outside its group, without a value or beyond its limit"
		return &violation{reason: reason, events: []event{*e}, store: true}, "", nil
	}
	// The first suspect keys nearly always decide it, so the first pass loads few events.
	for keys, limit := r.suspects, gatherEvents/8; len(keys) > 0; limit = gatherEvents {
		var taken []int32
		taken, keys = r.takeKeys(keys, limit)
		histories, err := gather(ctx, src, taken, func(*event) bool { return true })
		if err != nil {
			return nil, "", err
		}
		found, undecided := judgeKeys(ctx, src, histories)
		if found != nil {
			return found, "", nil
		}
		doubt = cmp.Or(doubt, undecided)
	}
	if doubt != "" {
		return nil, doubt, nil
	}
	return judgeScans(ctx, src, r.groups)
}

// judgeKeys tries the direct rules on every key before it searches any.
func judgeKeys(ctx context.Context, src source, histories [][]event) (found *violation, doubt string) {
	for i, events := range histories {
		h := newKeyHistory(src, events)
		if found := h.refute(); found != nil {
			return found, ""
		}
		histories[i] = h.essential()
	}
	slices.SortStableFunc(histories, func(a, b []event) int { return len(a) - len(b) })
	d := describer{src}
	for _, events := range histories {
		switch result, illegal := searchKey(ctx, events); {
		case result == porcupine.Illegal:
			return illegal.shrink(ctx).violation(d), ""
		case result == porcupine.Unknown && doubt == "":
			doubt = fmt.Sprintf("key %s has too many overlapping operations to search for an order", d.keyName(events[0].key))
		}
	}
	return nil, doubt
}

// judgeScans decides whether the scans, which fit each key alone, also saw all their keys at one moment.
func judgeScans(ctx context.Context, src source, groups []groupOrder) (found *violation, doubt string, err error) {
	const undecided = "each key alone is linearizable, but no order was found in which every scan sees its keys at one moment"
	var searchable []int
	for group, g := range groups {
		if g.scansInDoubt() && g.operations > storeSearchOperations {
			doubt = undecided
		} else if g.scansInDoubt() {
			searchable = append(searchable, group)
		}
	}
	for some := range slices.Chunk(searchable, gatherEvents/storeSearchOperations) {
		histories, err := gatherGroups(ctx, src, some)
		if err != nil {
			return nil, "", err
		}
		for _, group := range some {
			events, keys := histories[group], src.keys().keysOf(group)
			switch search(ctx, storeModel(src.keys(), keys), events, 8*len(keys), searchBytes) {
			case porcupine.Illegal:
				reason := "each key alone is linearizable, but in no order does every scan see its keys at one moment"
				return &violation{reason: reason, events: events, store: true}, "", nil
			case porcupine.Unknown:
				doubt = undecided
			}
		}
	}
	return nil, doubt, nil
}
