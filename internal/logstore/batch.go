package logstore

import (
	"encoding/binary"
	"hash/crc32"
)

const (
	batchMarker      = "\xb7RB\x9e"
	batchHeaderBytes = 72
)

// One word of a header holds three flags, and the epoch in the bits between them.
const (
	flagReset        = 1
	flagOpensSegment = 1 << 30
	flagClosesLog    = 1 << 31
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// batchHeader has a checksum of its own, so that its length can be trusted, and
// so that it still tells how far the log was synced when its entries are torn.
type batchHeader struct {
	size   uint32 // of the entries, in bytes
	sum    uint32 // of the entries
	count  uint32
	reset  bool
	epoch  uint32 // counts the times that the store was reopened
	number uint64 // batches count from 1, across segments
	synced uint64 // the last batch that was durable when this one was written
	first  uint64
	state  State

	opensSegment bool // the first batch of its segment
	closesLog    bool // written by Close: no batch was lost after it
}

// appendBatch encodes all of a batch but its header's checksum, which sealBatches adds.
func appendBatch(dst []byte, h batchHeader, data [][]byte) []byte {
	start := len(dst)
	dst = append(dst, make([]byte, batchHeaderBytes)...)
	for _, part := range data {
		dst = append(dst, part...)
	}
	b := dst[start:]
	copy(b, batchMarker)
	le.PutUint32(b[8:], h.size)
	le.PutUint32(b[12:], crc32.Checksum(b[batchHeaderBytes:], castagnoli))
	le.PutUint32(b[16:], h.count)
	le.PutUint32(b[20:], h.epoch<<1|flag(h.reset, flagReset)|flag(h.opensSegment, flagOpensSegment)|flag(h.closesLog, flagClosesLog))
	for i, v := range [...]uint64{h.number, h.synced, h.first, h.state.Term, h.state.Vote, h.state.Commit} {
		le.PutUint64(b[24+8*i:], v)
	}
	return dst
}

func flag(set bool, bit uint32) uint32 {
	if set {
		return bit
	}
	return 0
}

// sealBatches makes the batches in b valid at offset in segment seq, and nowhere else.
func sealBatches(b []byte, seq uint64, offset int64) {
	for at := 0; at < len(b); at += batchHeaderBytes + int(le.Uint32(b[at+8:])) {
		le.PutUint32(b[at+4:], headerSum(b[at:], seq, offset+int64(at)))
	}
}

// headerSum is salted with the batch's location. Stale bytes in a reused segment lie
// at the same offset under another seq, which changes the salt and so, with
// certainty, the sum. The offset keeps a copy of a batch inside an entry from
// passing for one.
func headerSum(b []byte, seq uint64, offset int64) uint32 {
	const spread = 0x9e3779b1 // odd, so distinct numbers stay distinct
	return crc32.Update(uint32(seq)*spread+uint32(offset), castagnoli, b[8:batchHeaderBytes])
}

// decodeHeader decodes the start of b, which was read at offset in segment seq.
func decodeHeader(b []byte, seq uint64, offset int64) (batchHeader, bool) {
	if len(b) < batchHeaderBytes || string(b[:4]) != batchMarker || le.Uint32(b[4:]) != headerSum(b, seq, offset) {
		return batchHeader{}, false
	}
	flags := le.Uint32(b[20:])
	return batchHeader{
		size:   le.Uint32(b[8:]),
		sum:    le.Uint32(b[12:]),
		count:  le.Uint32(b[16:]),
		reset:  flags&flagReset != 0,
		epoch:  flags &^ (flagOpensSegment | flagClosesLog) >> 1,
		number: le.Uint64(b[24:]),
		synced: le.Uint64(b[32:]),
		first:  le.Uint64(b[40:]),
		state:  State{Term: le.Uint64(b[48:]), Vote: le.Uint64(b[56:]), Commit: le.Uint64(b[64:])},

		opensSegment: flags&flagOpensSegment != 0 || offset == preambleBytes, // format 1 has no such flag
		closesLog:    flags&flagClosesLog != 0,
	}, true
}

// decodeBatch also checks the entries, which it returns as part of b.
func decodeBatch(b []byte, seq uint64, offset int64) (batchHeader, []byte, bool) {
	h, ok := decodeHeader(b, seq, offset)
	if !ok {
		return h, nil, false
	}
	rest := b[batchHeaderBytes:]
	if int64(h.size) > int64(len(rest)) {
		return h, nil, false
	}
	data := rest[:h.size:h.size]
	return h, data, crc32.Checksum(data, castagnoli) == h.sum
}
