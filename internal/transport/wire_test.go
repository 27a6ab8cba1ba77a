package transport

import (
	"bytes"
	"encoding/binary"
	"io"
	"testing"
	"testing/iotest"
)

// FuzzDecode checks that whatever is accepted encodes back to the input, however the reads are cut.
func FuzzDecode(f *testing.F) {
	greeting := string(hello{kind: kindFrames, from: 1, to: 2, address: "127.0.0.1:1"}.encode())
	for _, tail := range []string{"", "\x02\x00\x00\x00hi\x00\x00\x00\x00", "\x09\x00\x00\x00cut", "\xff\xff\xff\xff", "\x00\x00\x00\x04x"} {
		f.Add([]byte(greeting + tail))
	}
	f.Add([]byte("GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"))
	f.Fuzz(func(t *testing.T, input []byte) {
		decode := func(r io.Reader) []byte {
			h, err := readHello(r)
			if err != nil {
				return nil
			}
			again := h.encode()
			reader := newFrameReader(r)
			for frames, err := reader.next(); err == nil; frames, err = reader.next() {
				for _, frame := range frames {
					again = append(binary.LittleEndian.AppendUint32(again, uint32(len(frame))), frame...)
				}
			}
			return again
		}
		whole, dripped := decode(bytes.NewReader(input)), decode(iotest.OneByteReader(bytes.NewReader(input)))
		if !bytes.Equal(whole, dripped) || !bytes.HasPrefix(input, whole) {
			t.Errorf("decoded as %q at once and as %q byte by byte", whole, dripped)
		}
		tail := input[min(len(input), len(greeting)):]
		if _, err := io.ReadAll(&chunkReader{r: bytes.NewReader(tail)}); err == nil && !bytes.Contains(tail, make([]byte, headerSize)) {
			t.Error("a stream with no end mark was read as whole")
		}
	})
}

func TestAFrameOverTheLimitEndsTheConnection(t *testing.T) {
	if _, _, err := splitFrames(nil, binary.LittleEndian.AppendUint32(nil, MaxFrame+1)); err == nil {
		t.Error("accepted")
	}
}
