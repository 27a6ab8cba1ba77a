package kv

import (
	"runtime"
	"slices"

	"github.com/tidwall/btree"
)

const pageCells = 512

// ordered holds the records in key order, and can be copied cheaply. The tree maps each key to a cell, and the cell
// points to the key's current record. An overwrite changes only the cell, so it never walks or copies the tree.
type ordered struct {
	tree  *btree.Map[string, uint32]
	pages []*[pageCells]*record

	// A copy is only read, and has none of these.
	shared []bool // for each page: a copy may have it too, so it must be copied before it changes
	free   []uint32
}

func (o *ordered) len() int { return o.tree.Len() }

func (o *ordered) at(cell uint32) *record { return o.pages[cell/pageCells][cell%pageCells] }

func (o *ordered) get(key string) *record {
	if cell, ok := o.tree.Get(key); ok {
		return o.at(cell)
	}
	return nil
}

// keyAt returns the ith key.
func (o *ordered) keyAt(i int) string {
	key, _, _ := o.tree.GetAt(i)
	return key
}

func (o *ordered) set(cell uint32, r *record) {
	p := cell / pageCells
	if o.shared[p] {
		o.pages[p], o.shared[p] = new(*o.pages[p]), false
	}
	o.pages[p][cell%pageCells] = r
}

// place gives the record of a new key a cell. The caller then puts the key in the tree.
func (o *ordered) place(r *record) {
	if r.cell = uint32(o.len()); len(o.free) > 0 {
		r.cell, o.free = o.free[len(o.free)-1], o.free[:len(o.free)-1]
	} else if int(r.cell) == len(o.pages)*pageCells {
		o.pages, o.shared = append(o.pages, new([pageCells]*record)), append(o.shared, false)
	}
	o.set(r.cell, r)
}

func (o *ordered) remove(key string) {
	cell, _ := o.tree.Delete(key)
	o.set(cell, nil)
	o.free = append(o.free, cell)
}

// freeze returns a copy. It costs one pointer for each page.
func (o *ordered) freeze() ordered {
	for i := range o.shared {
		o.shared[i] = true
	}
	return ordered{tree: o.tree.Copy(), pages: slices.Clone(o.pages)}
}

// pair is a record with its key.
type pair struct {
	key string
	*record
}

// ascend calls visit for the first `limit` records from a key on, until it returns false. Reaching a value takes three
// dependent cache misses, so it fetches a batch at a time, in loops whose misses overlap.
func (o *ordered) ascend(from string, limit int, visit func(pair) bool) {
	var cells [WarmBatch]uint32
	var batch [WarmBatch]pair
	n := 0
	flush := func() bool {
		pairs := batch[:n]
		for i := range pairs {
			pairs[i].record = o.at(cells[i])
		}
		warm(pairs)
		n = 0
		return !slices.ContainsFunc(pairs, func(p pair) bool { return !visit(p) })
	}
	if limit > 0 {
		o.tree.Ascend(from, func(key string, cell uint32) bool {
			batch[n].key, cells[n] = key, cell
			n, limit = n+1, limit-1
			return (n < len(batch) || flush()) && limit > 0
		})
		flush()
	}
}

// warm pulls keys, records and values into the cache.
func warm(pairs []pair) {
	var sum byte
	for _, p := range pairs {
		if sum += byte(p.id); p.key != "" {
			sum += p.key[0]
		}
	}
	const cacheLine, longest = 64, 1 << 10 // the processor reads ahead by itself in a longer value
	for _, p := range pairs {
		for i := 0; len(p.value) > len(p.small) && i < min(len(p.value), longest); i += cacheLine {
			sum += p.value[i]
		}
	}
	runtime.KeepAlive(sum) // or the compiler would drop the loads
}
