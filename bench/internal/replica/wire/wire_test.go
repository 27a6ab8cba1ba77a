package wire

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"reflect"
	"testing"
	"testing/iotest"

	"github.com/raftbench/raftbench/backends"
)

func TestRequestsSurviveTheStreamHoweverItIsCut(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	var want []Request
	var stream []byte
	for i := range 200 {
		r := Request{Session: random.Uint32(), Request: backends.Request{ID: FirstID(2) + uint64(i), Op: backends.Op(1 + random.IntN(5)),
			Key: bytes.Repeat([]byte{'k'}, random.IntN(40)), Value: make([]byte, []int{0, 16, 300_000}[random.IntN(50)/24])}}
		r.Low = r.ID - random.Uint64N(MaxGap)
		switch r.Op {
		case backends.CAS:
			r.Expect = random.Uint64()
		case backends.Scan:
			r.Limit = random.IntN(1000)
		}
		start := len(stream)
		stream = AppendRequest(stream, &r.Request)
		Stamp(stream[start:], r.Session, uint32(r.ID-r.Low))
		want = append(want, r)
	}
	for _, from := range []io.Reader{bytes.NewReader(stream), iotest.OneByteReader(bytes.NewReader(stream))} {
		for reader, left := NewReader(from, MaxRequest), want; len(left) > 0; {
			bodies, err := reader.Next()
			if err != nil {
				t.Fatal(err)
			}
			for _, body := range bodies {
				var got Request
				if err := got.Decode(body); err != nil || !reflect.DeepEqual(got, left[0]) {
					t.Fatalf("request %d differs (%v)", left[0].ID, err)
				}
				left = left[1:]
			}
		}
	}
}

func TestAFrameOverTheLimitIsRefusedBeforeItIsRead(t *testing.T) {
	if _, err := NewReader(bytes.NewReader([]byte{0xff, 0xff, 0xff, 0x7f}), MaxRequest).Next(); !errors.Is(err, ErrMalformed) {
		t.Errorf("got %v", err)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(AppendRequest(nil, &backends.Request{ID: 5, Op: backends.CAS, Key: []byte("k"), Value: []byte("v")}))
	scan, _ := AppendItem(AppendReply(nil, &Reply{Status: Scanned}), 0, "k", 1, []byte("v"))
	f.Add(scan)
	f.Fuzz(func(t *testing.T, stream []byte) {
		bodies, _ := NewReader(bytes.NewReader(stream), MaxReply).Next()
		for _, body := range bodies {
			var req Request
			if req.Decode(body) == nil && (req.Low > req.ID || req.ID-req.Low >= MaxGap || req.Limit < 0) {
				t.Errorf("accepted %+v", req)
			}
			var reply Reply
			if reply.Decode(body) != nil {
				continue
			}
			if again := AppendReply(nil, &reply); !bytes.Equal(again[4:], body) {
				t.Errorf("%x became %x", body, again[4:])
			}
			if items, _ := DecodeItems(nil, reply.Body); len(items)*itemHead > len(body) {
				t.Errorf("%d items from %d bytes", len(items), len(body))
			}
		}
	})
}
