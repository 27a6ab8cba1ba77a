package check

import (
	"slices"
	"strings"
)

// keyTable numbers the keys, and knows the Raft group of each.
type keyTable struct {
	names   []string
	numbers map[string]int32
	ranges  []string // the first key of every group but the first
	groups  []uint16 // by key; empty if there is one group
}

func (t *keyTable) number(name []byte) int32 {
	if n, ok := t.numbers[string(name)]; ok {
		return n
	}
	if t.numbers == nil {
		t.numbers = map[string]int32{}
	}
	n := int32(len(t.names))
	t.names = append(t.names, string(name))
	t.numbers[t.names[n]] = n
	if len(t.ranges) > 0 {
		group, isFirst := slices.BinarySearch(t.ranges, t.names[n])
		if isFirst {
			group++
		}
		t.groups = append(t.groups, uint16(group))
	}
	return n
}

func (t *keyTable) groupCount() int { return len(t.ranges) + 1 }

// group counts from 0.
func (t *keyTable) group(key int32) int {
	if len(t.groups) == 0 {
		return 0
	}
	return int(t.groups[key])
}

func (t *keyTable) byName(a, b int32) int { return strings.Compare(t.names[a], t.names[b]) }

// keysOf returns a group's keys, sorted by name.
func (t *keyTable) keysOf(group int) (keys []int32) {
	for key := range int32(len(t.names)) {
		if t.group(key) == group {
			keys = append(keys, key)
		}
	}
	slices.SortFunc(keys, t.byName)
	return keys
}
