package workloads

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strings"
)

// Ranges divides the keys between Raft groups. It holds, in byte order, the first key of every group but the first.
// It is empty for one group.
type Ranges [][]byte

// Groups returns the number of groups.
func (r Ranges) Groups() int { return len(r) + 1 }

// First returns the lowest key that a group, counted from 0, can hold.
func (r Ranges) First(group int) []byte {
	if group == 0 {
		return nil
	}
	return r[group-1]
}

// sampleSize is how many keys are sorted to find the ranges. They are exact if there are no more keys than that, and
// otherwise within a few keys in a hundred.
func sampleSize(groups int) int64 { return int64(max(1<<16, 256*groups)) }

// CheckGroups refuses a number of groups that the workload has too few keys for.
func (s *Spec) CheckGroups(groups int) error {
	switch {
	case groups <= 1 || s.Records >= int64(groups):
	case s.Trace != nil && s.Trace.Facts.DistinctKeys < int64(groups):
		return fmt.Errorf("%d groups need a key each, and the trace %s has only %d", groups, s.Name, s.Trace.Facts.DistinctKeys)
	case s.Trace == nil && (s.Records > 0 || !s.Keys.Hashed):
		return fmt.Errorf("%d groups need a key each, and the workload %s loads only %d: raise keys", groups, s.Name, s.Records)
	}
	return nil
}

// Ranges gives each group an even share of the loaded keys. A trace that loads too few is divided by all the keys that
// it names, and hashed inserts into an empty store by the first of them. The seed has no part in it.
func (s *Spec) Ranges(groups int) (Ranges, error) {
	if err := s.CheckGroups(groups); err != nil || groups <= 1 {
		return nil, err
	}
	keys := keySet{s.Records, s.eachLoadedKey}
	switch {
	case s.Records >= int64(groups):
	case s.Trace != nil:
		keys = keySet{s.Trace.Facts.DistinctKeys, s.eachTraceKey}
	default:
		inserted := *s
		inserted.FirstRecord, inserted.Records = s.firstInsert(), sampleSize(groups)
		keys = keySet{inserted.Records, inserted.eachLoadedKey}
	}
	ranges, err := keys.divide(groups)
	if err != nil {
		return nil, fmt.Errorf("dividing the keys of %s between %d groups: %w", s.Name, groups, err)
	}
	return ranges, nil
}

// keySet is distinct keys, in no order, that can be read more than once.
type keySet struct {
	count int64
	each  func(visit func(key []byte)) error
}

func (s *Spec) eachLoadedKey(visit func([]byte)) error {
	stream, err := s.Load(0)
	if err != nil {
		return err
	}
	for op := new(Op); stream.Next(op); {
		visit(op.Key)
	}
	return errors.Join(stream.Err(), stream.Close())
}

func (s *Spec) eachTraceKey(visit func([]byte)) error {
	stream, err := s.Run(0)
	if err != nil {
		return err
	}
	seen := map[string]bool{}
	for op := new(Op); stream.Next(op); {
		if !seen[string(op.Key)] {
			seen[string(op.Key)] = true
			visit(op.Key)
		}
	}
	return errors.Join(stream.Err(), stream.Close())
}

// divide sorts a sample of the keys, counts how many keys lie below each of the sample, and cuts where that count
// reaches a group's share. So its memory follows the groups, and not the keys.
func (k keySet) divide(groups int) (Ranges, error) {
	stride := max(1, k.count/sampleSize(groups))
	var sample []string
	var total int64
	err := k.each(func(key []byte) {
		if total%stride == 0 {
			sample = append(sample, string(key))
		}
		total++
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(sample, strings.Compare)
	if sample = slices.Compact(sample); len(sample) < groups {
		return nil, fmt.Errorf("only %d keys were found", len(sample))
	}
	cuts := make(Ranges, len(sample))
	for i, key := range sample {
		cuts[i] = []byte(key)
	}
	router, between := cuts.Router(), make([]int64, len(cuts)+1) // between[i] counts the keys just below cuts[i]
	if err := k.each(func(key []byte) { between[router.Group(key)]++ }); err != nil {
		return nil, err
	}
	var ranges Ranges
	var below int64
	for i, cut := range cuts {
		below += between[i]
		missing := groups - ranges.Groups()
		if missing > 0 && (below >= total*int64(ranges.Groups())/int64(groups) || len(cuts)-i == missing) {
			ranges = append(ranges, cut)
		}
	}
	return ranges, nil
}

// Router finds the group of a key. Its zero value has one group.
type Router struct {
	ranges Ranges
	prefix []byte   // that all the ranges' first keys share
	heads  []uint64 // the eight bytes of each that follow it, which nearly always decide
}

// Router prepares the ranges for lookups.
func (r Ranges) Router() Router {
	if len(r) == 0 {
		return Router{}
	}
	prefix := r[0]
	for !bytes.HasPrefix(r[len(r)-1], prefix) {
		prefix = prefix[:len(prefix)-1]
	}
	heads := make([]uint64, len(r))
	for i, first := range r {
		heads[i] = head(first[len(prefix):])
	}
	return Router{r, prefix, heads}
}

// head is a key's first eight bytes as a number, padded with zeros.
func head(key []byte) (h uint64) {
	if len(key) >= 8 {
		return binary.BigEndian.Uint64(key)
	}
	for i, b := range key {
		h |= uint64(b) << (56 - 8*i)
	}
	return h
}

// Group returns the group that owns the key, counted from 0.
func (r *Router) Group(key []byte) int {
	if len(r.heads) == 0 {
		return 0
	}
	return r.search(key)
}

func (r *Router) search(key []byte) int {
	if !bytes.HasPrefix(key, r.prefix) {
		if bytes.Compare(key, r.prefix) < 0 {
			return 0
		}
		return len(r.ranges)
	}
	h := head(key[len(r.prefix):])
	group := r.headsUpTo(h)
	if group == 0 || r.heads[group-1] != h || bytes.Compare(r.ranges[group-1], key) <= 0 {
		return group
	}
	group, isFirst := slices.BinarySearchFunc(r.ranges[:group], key, bytes.Compare)
	if isFirst {
		group++
	}
	return group
}

// headsUpTo counts the heads that are at most h. Keys come at random, so a search that branched would be mispredicted
// at every other step.
func (r *Router) headsUpTo(h uint64) int {
	low := 0
	for n := len(r.heads); n > 1; n -= n / 2 {
		_, above := bits.Sub64(h, r.heads[low+n/2], 0)
		low += n / 2 & int(above-1)
	}
	_, above := bits.Sub64(h, r.heads[low], 0)
	return low + 1 - int(above)
}
