package check

import (
	"errors"
	"math"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/internal/varint"
)

var errRecord = errors.New("a record makes no sense")

// decoder undoes an encoder, one block after another.
type decoder struct {
	table *keyTable
	open  bool // the lane is laneOpen
	skew  int64

	id, position uint64
	end          int64

	varint.Reader
}

func (d *decoder) block(records []byte, into []event) ([]event, error) {
	for d.Reader = varint.NewReader(records); len(d.Rest()) > 0; {
		into = append(into, event{})
		d.record(&into[len(into)-1])
	}
	if d.Failed() {
		return nil, errRecord
	}
	return into, nil
}

func (d *decoder) record(e *event) {
	flags := d.Byte()
	e.kind, e.outcome = backends.Op(flags&kindMask), backends.OK
	e.swapped, e.readBack = flags&flagSwapped != 0, flags&flagReadBack != 0
	e.key = d.key()
	d.id += uint64(d.Varint())
	d.end += d.Varint()
	e.start = d.end - d.Varint()
	d.position += uint64(d.Varint())
	e.ref, e.end, e.position = d.id, widen(d.end, d.skew), d.position
	switch e.kind {
	case backends.Scan:
		e.scan = d.scan()
	case backends.Get, backends.Delete:
		e.seen, e.sum = d.id-uint64(d.Varint()), d.Uint32()
	case backends.Put:
		e.value, e.seen, e.sum = d.id, d.id-uint64(d.Varint()), d.Uint32()
	case backends.CAS:
		e.value, e.seen = d.id, d.id-uint64(d.Varint())
		e.expect, e.sum = e.seen-uint64(d.Varint()), d.Uint32()
	default:
		d.Fail()
	}
	if d.open {
		e.reopen()
		if flags&flagUnknown == 0 {
			e.outcome = backends.Failed
		}
	} else if e.start > e.end {
		d.Fail()
	} else if flags&flagBlind != 0 && (e.kind == backends.Put || e.kind == backends.Delete) {
		e.blind, e.hasRevision, e.seen = true, true, absent
	}
}

func (d *decoder) scan() *scan {
	const leastItemBytes = 6
	limit, count := d.Uvarint(), d.Uvarint()
	if limit > math.MaxInt || count > uint64(len(d.Rest())/leastItemBytes) {
		d.Fail()
		return nil
	}
	s := &scan{limit: int(limit), items: make([]item, count)}
	for i := range s.items {
		s.items[i] = item{key: d.key(), value: d.Uvarint(), sum: d.Uint32()}
	}
	return s
}

func (d *decoder) key() int32 {
	name := d.Bytes(d.Uvarint())
	if d.Failed() {
		return 0
	}
	return d.table.number(name)
}
