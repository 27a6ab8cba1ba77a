package core

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

type plainEntry struct {
	term uint64
	data string
}

func flatten(batches []EntryBatch) (entries []plainEntry) {
	for _, r := range batches {
		rest := r.Data
		for range r.Count {
			var entry []byte
			entry, rest = NextEntry(rest)
			entries = append(entries, plainEntry{r.Term, string(entry)})
		}
	}
	return entries
}

func TestTheLogAgreesWithAPlainSlice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var plain []plainEntry
		var stored []EntryBatch
		term := uint64(1)
		l := raftLog{cache: cache{chunkBytes: rapid.IntRange(1, 64).Draw(t, "chunk")}}
		l.readStored = func(index uint64) (EntryBatch, error) {
			return stored[slices.IndexFunc(stored, func(r EntryBatch) bool { return r.First <= index })], nil
		}
		l.reset(0, 0)
		index := func(t *rapid.T, from uint64) uint64 {
			if from > l.last {
				t.Skip()
			}
			return rapid.Uint64Range(from, l.last).Draw(t, "index")
		}
		t.Repeat(map[string]func(*rapid.T){
			"append": func(t *rapid.T) {
				term += boolToUint(rapid.Bool().Draw(t, "new term"))
				r := commands(l.last+1, term, rapid.SliceOfN(rapid.StringN(0, 20, -1), 1, 9).Draw(t, "commands")...)
				var cmds [][]byte
				for _, e := range flatten([]EntryBatch{r}) {
					plain, cmds = append(plain, e), append(cmds, []byte(e.data))
				}
				l.appendCommands(term, cmds)
				stored = slices.Insert(stored, 0, r)
			},
			"truncate": func(t *rapid.T) {
				l.truncate(index(t, l.base+1))
				plain, term = plain[:l.last], term+1
			},
			"compact": func(t *rapid.T) { l.compact(index(t, l.base)) },
			"evict": func(*rapid.T) {
				if len(l.cache.chunks) > 1 {
					l.cache.evict(true)
				}
			},
			"read": func(t *rapid.T) {
				from := index(t, l.base+1)
				to := index(t, from)
				batches, err := l.read(nil, from, to, rapid.IntRange(1, 200).Draw(t, "size"))
				got := flatten(batches)
				if err != nil || len(got) == 0 || len(got) > int(to-from+1) || !slices.Equal(got, plain[from-1:][:len(got)]) {
					t.Fatalf("read %v and %v from %v", got, err, plain[from-1:to])
				}
				if l.term(to) != plain[to-1].term {
					t.Fatalf("entry %d has term %d, want %d", to, l.term(to), plain[to-1].term)
				}
			},
		})
	})
}

func TestAQuorumIsTheHighestValueThatBothMajoritiesReach(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m, values := drawMembership(t), map[ID]uint64{}
		m[0].Voter = true
		for _, s := range m {
			values[s.ID] = rapid.Uint64Range(0, 5).Draw(t, "value")
		}
		wanted := uint64(0)
		for v := range uint64(6) {
			var newSize, newHave, oldSize, oldHave uint64
			for _, s := range m {
				newSize, newHave = newSize+boolToUint(s.Voter), newHave+boolToUint(s.Voter && values[s.ID] >= v)
				oldSize, oldHave = oldSize+boolToUint(s.OldVoter), oldHave+boolToUint(s.OldVoter && values[s.ID] >= v)
			}
			if 2*newHave > newSize && (oldSize == 0 || 2*oldHave > oldSize) {
				wanted = v
			}
		}
		if got := m.quorum(func(id ID) uint64 { return values[id] }, NoBug); got != wanted {
			t.Fatalf("got %d, want %d", got, wanted)
		}
	})
}
