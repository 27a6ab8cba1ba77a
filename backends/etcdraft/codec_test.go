package etcdraft

import (
	"bytes"
	"slices"
	"testing"

	pb "go.etcd.io/raft/v3/raftpb"
)

func encode(msgs ...*pb.Message) (b []byte) {
	for _, m := range msgs {
		entries := appendEntries(nil, m.Entries)
		b = append(appendHeader(b, lastGroup, m, len(entries)), entries...)
	}
	return b
}

const lastGroup = 300

// decode returns the messages of lastGroup.
func decode(frame []byte) (msgs []*pb.Message, err error) {
	err = decodeMessages(frame, 1, 2, lastGroup+1, func(e *envelope) {
		if e.group == lastGroup {
			msgs = append(msgs, &e.message)
		}
	})
	return msgs, err
}

// run returns count entries of one term, each holding its index's low byte.
func run(first, term uint64, count int) []*pb.Entry {
	return makeEntries(first, count, func(index uint64) record { return record{term: term, data: []byte{byte(index)}} })
}

func sameEntries(a, b []*pb.Entry) bool {
	return slices.EqualFunc(a, b, func(x, y *pb.Entry) bool {
		return x.GetIndex() == y.GetIndex() && x.GetTerm() == y.GetTerm() && x.GetType() == y.GetType() && bytes.Equal(x.Data, y.Data)
	})
}

func sampleMessages() []*pb.Message {
	change := &pb.Entry{Index: new(uint64(303)), Term: new(uint64(7)), Type: pb.EntryConfChangeV2.Enum()}
	return []*pb.Message{
		{Type: pb.MsgApp.Enum(), Term: new(uint64(7)), LogTerm: new(uint64(5)), Index: new(uint64(300)), Commit: new(uint64(299)),
			Entries: append(run(301, 6, 2), change)},
		{Type: pb.MsgAppResp.Enum(), Term: new(uint64(1 << 40)), Reject: new(true), RejectHint: new(uint64(12))},
		{Type: pb.MsgHeartbeat.Enum(), Term: new(uint64(7)), Context: []byte("round")},
		{Type: pb.MsgReadIndex.Enum(), Entries: run(1, 0, 1)},
	}
}

func TestMessagesSurviveTheWire(t *testing.T) {
	sent := sampleMessages()
	frame := encode(sent...)
	got, err := decode(frame)
	if err != nil || len(got) != len(sent) {
		t.Fatalf("got %d messages, %v", len(got), err)
	}
	clear(frame) // as the transport's next read would
	numbers := func(m *pb.Message) [6]uint64 {
		return [6]uint64{uint64(m.GetType()), m.GetTerm(), m.GetLogTerm(), m.GetIndex(), m.GetCommit(), m.GetRejectHint()}
	}
	for i, m := range got {
		if want := sent[i]; numbers(m) != numbers(want) || m.GetReject() != want.GetReject() || m.GetFrom() != 1 || m.GetTo() != 2 ||
			!bytes.Equal(m.Context, want.Context) || !sameEntries(m.Entries, want.Entries) {
			t.Errorf("got %v, want %v", m, want)
		}
	}
}

func TestDamagedAndLocalMessagesAreRefused(t *testing.T) {
	whole := encode(sampleMessages()[0])
	frames := [][]byte{
		encode(&pb.Message{Type: pb.MsgHup.Enum(), Term: new(uint64(1))}),
		encode(&pb.Message{Type: pb.MsgVote.Enum()}),
		appendHeader(nil, lastGroup+1, sampleMessages()[1], 0),
		{0, byte(pb.MsgApp), 0, 1, 0, 0, 0, 0, 0, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f, 0}, // trillions of entries
	}
	for n := 1; n < len(whole); n++ {
		frames = append(frames, whole[:n])
	}
	for _, frame := range frames {
		if msgs, err := decode(frame); err == nil || len(msgs) > 0 {
			t.Errorf("%x gave %v, %v", frame, msgs, err)
		}
	}
}

func FuzzDecodeMessages(f *testing.F) {
	f.Add(encode(sampleMessages()...))
	f.Fuzz(func(t *testing.T, frame []byte) {
		msgs, _ := decode(frame)
		clean := encode(msgs...)
		again, err := decode(clean)
		if err != nil || len(clean) > len(frame) || !bytes.Equal(encode(again...), clean) {
			t.Errorf("%x is not stable: %v", frame, err)
		}
	})
}

func BenchmarkCodec(b *testing.B) {
	m := &pb.Message{Type: pb.MsgApp.Enum(), Term: new(uint64(3)), Entries: run(1, 3, 512)}
	var frame, entries []byte
	b.ReportAllocs()
	for b.Loop() {
		entries = appendEntries(entries[:0], m.Entries)
		frame = append(appendHeader(frame[:0], lastGroup, m, len(entries)), entries...)
		if _, err := decode(frame); err != nil {
			b.Fatal(err)
		}
	}
}
