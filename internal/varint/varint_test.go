package varint

import (
	"bytes"
	"encoding/binary"
	"math"
	"testing"
)

func TestReaderReadsAWholeRecordAndFailsOnEveryPrefix(t *testing.T) {
	record := binary.AppendVarint(binary.AppendUvarint([]byte{7}, math.MaxUint64), math.MinInt64)
	record = binary.LittleEndian.AppendUint32(append(record, "key"...), 0xdeadbeef)
	for size := range len(record) + 1 {
		r := NewReader(record[:size])
		b, u, v, key, sum := r.Byte(), r.Uvarint(), r.Varint(), r.Bytes(3), r.Uint32()
		if whole := size == len(record); r.Failed() == whole || len(r.Rest()) > 0 || !whole && sum != 0 {
			t.Errorf("%d of %d bytes: failed %v, %d bytes left, last field %#x", size, len(record), r.Failed(), len(r.Rest()), sum)
		} else if whole && (b != 7 || u != math.MaxUint64 || v != math.MinInt64 || string(key) != "key" || cap(key) != 3 || sum != 0xdeadbeef) {
			t.Errorf("read %d %d %d %q %#x", b, u, v, key, sum)
		}
	}
}

func TestReaderFailsOnOverflow(t *testing.T) {
	r := NewReader(append(bytes.Repeat([]byte{0xff}, 10), 1, 1))
	if v := r.Uvarint(); v != 0 || !r.Failed() || r.Byte() != 0 {
		t.Errorf("read %d, failed %v", v, r.Failed())
	}
}
