package wire

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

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
		r.Group = random.IntN(backends.MaxGroups)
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
	for _, step := range []int{len(stream), 1} {
		left := want
		for start, end := 0, step; end <= len(stream); end += step {
			bodies, used, err := Split(nil, stream[start:end], MaxRequest)
			if start += used; err != nil {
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
		if len(left) > 0 {
			t.Errorf("%d requests never came", len(left))
		}
	}
}

func TestPacksHoldTheirCommandsInOrderAndStayWithinTheirSize(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	var packer Packer
	for range 50 {
		var cmds, got [][]byte
		for i := range random.IntN(40) {
			value := make([]byte, []int{16, 16, 60_000, maxPack}[random.IntN(31)/10])
			cmds = append(cmds, AppendRequest(nil, &backends.Request{ID: uint64(i), Op: backends.Put, Value: value})[4:])
		}
		for _, entry := range packer.Pack(cmds) {
			before, err := len(got), error(nil)
			if got, err = Unpack(got, entry); err != nil || len(got) > before+1 && len(entry) > maxPack+5 {
				t.Fatalf("%d commands in %d bytes: %v", len(got)-before, len(entry), err)
			}
			if len(got) < len(cmds) && len(entry)+4+len(cmds[len(got)]) <= maxPack {
				t.Fatalf("an entry of %d bytes had room for the next command", len(entry))
			}
		}
		if !slices.EqualFunc(got, cmds, bytes.Equal) {
			t.Fatal("the commands changed")
		}
	}
	pack := packer.Pack([][]byte{[]byte("one"), []byte("two")})[0]
	for _, cut := range []int{1, 3, len(pack) - 1} {
		if _, err := Unpack(nil, pack[:cut]); !errors.Is(err, ErrMalformed) {
			t.Errorf("a pack cut to %d bytes: %v", cut, err)
		}
	}
}

func TestAFrameOverTheLimitIsRefusedBeforeItIsRead(t *testing.T) {
	if _, _, err := Split(nil, []byte{0xff, 0xff, 0xff, 0x7f}, MaxRequest); !errors.Is(err, ErrMalformed) {
		t.Errorf("got %v", err)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(AppendRequest(nil, &backends.Request{ID: 5, Op: backends.CAS, Key: []byte("k"), Value: []byte("v")}))
	scan, _ := AppendItem(AppendReply(nil, &Reply{Status: Scanned}), 0, "k", 1, []byte("v"))
	f.Add(scan)
	f.Fuzz(func(t *testing.T, stream []byte) {
		bodies, _, _ := Split(nil, stream, MaxReply)
		bodies, _ = Unpack(bodies, stream)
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
			if all, _ := DecodeLeaderships(reply.Body, 3); slices.ContainsFunc(all, func(l Leadership) bool { return l.Group >= 3 }) {
				t.Errorf("accepted %+v", all)
			}
			if items, _ := DecodeItems(nil, reply.Body); len(items)*itemHead > len(body) {
				t.Errorf("%d items from %d bytes", len(items), len(body))
			}
		}
	})
}
