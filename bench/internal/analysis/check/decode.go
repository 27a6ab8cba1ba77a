package check

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/raftbench/raftbench/backends"
)

var errRecord = errors.New("a record makes no sense")

// decoder undoes an encoder, one block after another.
type decoder struct {
	table *keyTable
	open  bool // the lane is laneOpen
	skew  int64

	id, position uint64
	end          int64

	rest []byte
	bad  bool // once set, every field reads as zero
}

func (d *decoder) block(records []byte, into []event) ([]event, error) {
	for d.rest = records; len(d.rest) > 0; {
		into = append(into, event{})
		d.record(&into[len(into)-1])
	}
	if d.bad {
		return nil, errRecord
	}
	return into, nil
}

func (d *decoder) record(e *event) {
	flags := d.rest[0]
	d.rest = d.rest[1:]
	e.kind, e.outcome = backends.Op(flags&kindMask), backends.OK
	e.swapped, e.readBack = flags&flagSwapped != 0, flags&flagReadBack != 0
	e.key = d.key()
	d.id += uint64(d.signed())
	d.end += d.signed()
	e.start = d.end - d.signed()
	d.position += uint64(d.signed())
	e.ref, e.end, e.position = d.id, widen(d.end, d.skew), d.position
	switch e.kind {
	case backends.Scan:
		e.scan = d.scan()
	case backends.Get, backends.Delete:
		e.seen, e.sum = d.id-uint64(d.signed()), d.sum()
	case backends.Put:
		e.value, e.seen, e.sum = d.id, d.id-uint64(d.signed()), d.sum()
	case backends.CAS:
		e.value, e.seen = d.id, d.id-uint64(d.signed())
		e.expect, e.sum = e.seen-uint64(d.signed()), d.sum()
	default:
		d.fail()
	}
	if d.open {
		e.reopen()
		if flags&flagUnknown == 0 {
			e.outcome = backends.Failed
		}
	} else if e.start > e.end {
		d.fail()
	}
}

func (d *decoder) scan() *scan {
	const leastItemBytes = 6
	limit, count := d.unsigned(), d.unsigned()
	if limit > math.MaxInt || count > uint64(len(d.rest)/leastItemBytes) {
		d.fail()
		return nil
	}
	s := &scan{limit: int(limit), items: make([]item, count)}
	for i := range s.items {
		s.items[i] = item{key: d.key(), value: d.unsigned(), sum: d.sum()}
	}
	return s
}

func (d *decoder) key() int32 {
	size := d.unsigned()
	if size > uint64(len(d.rest)) {
		d.fail()
		return 0
	}
	name := d.rest[:size]
	d.rest = d.rest[size:]
	return d.table.number(name)
}

func (d *decoder) unsigned() uint64 {
	v, n := binary.Uvarint(d.rest)
	if n <= 0 {
		d.fail()
		return 0
	}
	d.rest = d.rest[n:]
	return v
}

func (d *decoder) signed() int64 {
	v := d.unsigned()
	return int64(v>>1) ^ -int64(v&1)
}

func (d *decoder) sum() uint32 {
	if len(d.rest) < 4 {
		d.fail()
		return 0
	}
	v := binary.LittleEndian.Uint32(d.rest)
	d.rest = d.rest[4:]
	return v
}

func (d *decoder) fail() { d.bad, d.rest = true, nil }
