package core

import (
	"encoding/binary"
	"math/bits"
)

// Kind says what the entries of a batch are.
type Kind uint8

// The kinds of entry.
const (
	KindCommand Kind = iota + 1
	KindNoop         // empty; starts a leader's term
	KindConfig       // an encoded Membership; always alone in its batch
)

// EntryBatch is consecutive entries of one term and kind. Every entry has its own index, and a batch may be cut or joined
// between any two.
type EntryBatch struct {
	First, Count uint64
	Term         uint64
	Kind         Kind
	Data         []byte // for each entry, its length as a uvarint and then its bytes
}

// Last returns the index of the batch's last entry.
func (r EntryBatch) Last() uint64 { return r.First + r.Count - 1 }

// AppendEntry appends one entry to the Data of a batch.
func AppendEntry(data, entry []byte) []byte {
	return append(binary.AppendUvarint(data, uint64(len(entry))), entry...)
}

// NextEntry splits the first entry from the Data of a valid batch.
func NextEntry(data []byte) (entry, rest []byte) {
	size, head := uint64(data[0]), 1
	if size >= 0x80 {
		size, head = binary.Uvarint(data)
	}
	end := head + int(size)
	return data[head:end:end], data[end:]
}

func entrySize(entry []byte) int { return (bits.Len(uint(len(entry))|1)+6)/7 + len(entry) }

// Through returns the batch's entries up to index last, of which it must hold at least one.
func (r EntryBatch) Through(last uint64) EntryBatch { return r.slice(r.First, last) }

// slice returns the entries from..to, of which the batch must hold at least one.
func (r EntryBatch) slice(from, to uint64) EntryBatch {
	for ; r.First < from; r.First, r.Count = r.First+1, r.Count-1 {
		_, r.Data = NextEntry(r.Data)
	}
	if r.Last() > to {
		r.Count = to - r.First + 1
		rest := r.Data
		for range r.Count {
			_, rest = NextEntry(rest)
		}
		r.Data = r.Data[:len(r.Data)-len(rest)]
	}
	return r
}

// limitBytes returns as many leading entries as fit in size bytes, and at least one.
func (r EntryBatch) limitBytes(size int) EntryBatch {
	if len(r.Data) <= size {
		return r
	}
	_, rest := NextEntry(r.Data)
	for r.Count = 1; len(rest) > 0; r.Count++ {
		_, after := NextEntry(rest)
		if len(r.Data)-len(after) > size {
			break
		}
		rest = after
	}
	r.Data = r.Data[:len(r.Data)-len(rest)]
	return r
}

// valid reports whether the batch is safe for NextEntry, slice and the log.
func (r EntryBatch) valid() bool {
	if r.First == 0 || r.First > maxIndex || r.Count == 0 || r.Count > uint64(len(r.Data)) || r.Term == 0 {
		return false
	}
	rest := r.Data
	for range r.Count {
		if len(rest) > 0 && rest[0] < 0x80 && int(rest[0]) < len(rest) { // a short entry needs no call
			rest = rest[1+rest[0]:]
			continue
		}
		size, head := binary.Uvarint(rest)
		if head <= 0 || size > uint64(len(rest)-head) {
			return false
		}
		rest = rest[head+int(size):]
	}
	if len(rest) > 0 {
		return false
	}
	if r.Kind == KindConfig {
		_, err := r.Membership()
		return r.Count == 1 && err == nil
	}
	return r.Kind == KindCommand || r.Kind == KindNoop
}

// Membership decodes the entry of a KindConfig batch.
func (r EntryBatch) Membership() (Membership, error) {
	entry, _ := NextEntry(r.Data)
	return DecodeMembership(entry)
}
