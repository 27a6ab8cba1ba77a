package core

import (
	"fmt"
	"slices"
	"testing"
)

// pipeline takes batches through three servers and the codec, with a disk and a state machine that do nothing.
type pipeline struct {
	servers []*server
	cmds    [][]byte
	encoder Encoder
	wire    []byte
	decoded Message
}

func newPipeline(t testing.TB, batch, size int) *pipeline {
	c, _ := led(t, 3, 3, nil)
	p := &pipeline{servers: c.servers, cmds: slices.Repeat([][]byte{make([]byte, size)}, batch)}
	for range 4 << 20 / (batch * size) { // until the log's buffers are being reused
		p.replicate(t)
	}
	return p
}

func (p *pipeline) replicate(t testing.TB) {
	leader := p.servers[1]
	if _, err := leader.Propose(p.cmds); err != nil {
		t.Fatal(err)
	}
	for _, id := range [...]ID{1, 2, 3, 1} {
		s := p.servers[id]
		if s.NextWrite() != nil {
			s.Saved(s.now)
		}
		for s.NextApply() != nil {
			s.Applied()
		}
		messages := s.Messages(s.now)
		for i := range messages {
			p.wire = p.wire[:0]
			for _, part := range p.encoder.Encode(&messages[i]) {
				p.wire = append(p.wire, part...)
			}
			if err := Decode(p.wire, &p.decoded); err != nil {
				t.Fatal(err)
			}
			p.servers[p.decoded.To].Step(s.now, &p.decoded)
		}
	}
	if leader.applied != leader.log.last {
		t.Fatal("the batch was not applied")
	}
}

func TestReplicationAllocatesNothing(t *testing.T) {
	p := newPipeline(t, 256, 100)
	want(t, "allocations for a batch", testing.AllocsPerRun(200, func() { p.replicate(t) }), 0)
}

func BenchmarkReplicate(b *testing.B) {
	for _, shape := range [][2]int{{1, 64}, {256, 64}, {256, 1024}} {
		b.Run(fmt.Sprintf("%dx%dB", shape[0], shape[1]), func(b *testing.B) {
			p := newPipeline(b, shape[0], shape[1])
			b.ReportAllocs()
			for b.Loop() {
				p.replicate(b)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*shape[0]), "ns/entry")
		})
	}
}

func BenchmarkDecodeAppend(b *testing.B) {
	data := frame(&Message{Type: MsgAppend, Term: 1, Entries: []EntryBatch{commands(1, 1, slices.Repeat([]string{"a 16-byte value."}, 256)...)}})
	var m Message
	b.ReportAllocs()
	for b.Loop() {
		if err := Decode(data, &m); err != nil {
			b.Fatal(err)
		}
	}
}
