package check

import (
	"context"
	"errors"
	"slices"

	"github.com/raftbench/raftbench/backends"
)

// gatherEvents is about how many events one more reading of the history may bring into memory.
const gatherEvents = 2 << 20

// takeKeys splits off the first keys, as many as have about limit events, and at least one.
func (r *replay) takeKeys(keys []int32, limit int) (taken, rest []int32) {
	n, events := 1, r.registers[keys[0]].events
	for n < len(keys) && events+r.registers[keys[n]].events <= limit {
		events += r.registers[keys[n]].events
		n++
	}
	return keys[:n], keys[n:]
}

// gather reads the history again, and returns for each of the keys its events that keep accepts, by start. A scan
// becomes a Get of each key in its range. Reads with no reply are left out.
func gather(ctx context.Context, src source, keys []int32, keep func(*event) bool) ([][]event, error) {
	table := src.keys()
	found := make([][]event, len(keys))
	slot := make([]int32, len(table.names)) // the key's index in keys, plus one
	for i, key := range keys {
		slot[key] = int32(i) + 1
	}
	add := func(e *event) {
		if i := slot[e.key] - 1; i >= 0 && keep(e) {
			found[i] = append(found[i], *e)
		}
	}
	err := src.open(ctx, func(e *event) {
		if e.writes() {
			add(e)
		}
	})
	if err != nil {
		return nil, err
	}
	sorted := slices.SortedFunc(slices.Values(keys), table.byName)
	err = src.finished(ctx, func(batch []event, _ int64) {
		for i := range batch {
			if e := &batch[i]; e.kind != backends.Scan {
				add(e)
			} else if keep(e) && wellFormed(e, table) {
				splitScan(e, sorted, table, add)
			}
		}
	})
	for _, events := range found {
		slices.SortStableFunc(events, byStart)
	}
	return found, err
}

// gatherGroups reads the history again, and returns for each of the groups all that may have happened in it, by start.
func gatherGroups(ctx context.Context, src source, groups []int) (map[int][]event, error) {
	found := map[int][]event{}
	add := func(e *event) {
		group := src.keys().group(e.key)
		if _, wanted := slices.BinarySearch(groups, group); wanted {
			found[group] = append(found[group], *e)
		}
	}
	err := errors.Join(
		src.open(ctx, func(e *event) {
			if e.outcome == backends.Unknown && e.writes() {
				add(e)
			}
		}),
		src.finished(ctx, func(batch []event, _ int64) {
			for i := range batch {
				add(&batch[i])
			}
		}),
	)
	for _, events := range found {
		slices.SortStableFunc(events, byStart)
	}
	return found, err
}

// splitScan visits what the scan said of each of the keys, which are sorted by name, that its range covers. The
// range ends with the scan's group.
func splitScan(e *event, keys []int32, table *keyTable, visit func(*event)) {
	names := table.names
	first, _ := slices.BinarySearchFunc(keys, e.key, table.byName)
	rest := e.scan.items
	var part event
	for _, key := range keys[first:] {
		for len(rest) > 0 && names[rest[0].key] < names[key] {
			rest = rest[1:]
		}
		if len(rest) == 0 && e.scan.full() || table.group(key) != table.group(e.key) {
			return
		}
		part = e.part(item{key: key})
		if len(rest) > 0 && rest[0].key == key {
			part = e.part(rest[0])
		}
		visit(&part)
	}
}
