package core

import (
	"bytes"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func drawMembership(t *rapid.T) Membership {
	var m Membership
	id := ID(0)
	for range rapid.IntRange(1, 7).Draw(t, "members") {
		id += rapid.Uint64Range(1, 1<<40).Draw(t, "gap")
		s := Member{ID: id, Address: rapid.String().Draw(t, "address")}
		s.Voter, s.OldVoter, s.Leaving = unpackFlags(rapid.Byte().Draw(t, "flags"))
		m = append(m, s)
	}
	return m
}

func drawMessage(t *rapid.T) Message {
	number := rapid.Uint64Range(1, maxIndex/2)
	m := Message{Type: Type(rapid.IntRange(int(MsgPreVote), int(MsgReadIndexReply)).Draw(t, "type"))}
	for _, v := range []*uint64{&m.From, &m.To, &m.Term, &m.Index, &m.LogTerm, &m.Hint, &m.Commit, &m.Round} {
		*v = number.Draw(t, "field")
	}
	m.Reject, m.NeedsReply, m.Transfer = unpackFlags(rapid.Byte().Draw(t, "flags"))
	m.Idle = rapid.Bool().Draw(t, "idle")
	if m.Type == MsgSnapshot {
		m.Membership = drawMembership(t)
	}
	for next := m.Index + 1; m.Type == MsgAppend && rapid.Bool().Draw(t, "more"); next = m.Entries[len(m.Entries)-1].Last() + 1 {
		m.Term = max(m.Term, m.LogTerm)
		r := commands(next, m.Term, rapid.SliceOfN(rapid.StringN(0, 300, -1), 1, 5).Draw(t, "commands")...)
		if rapid.Bool().Draw(t, "config") {
			r.Kind, r.Count, r.Data = KindConfig, 1, AppendEntry(nil, drawMembership(t).Append(nil))
		}
		m.Entries = append(m.Entries, r)
	}
	return m
}

func frame(m *Message) []byte { return bytes.Join(new(Encoder).Encode(m), nil) }

func TestMessagesSurviveTheCodec(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := drawMessage(t)
		var got Message
		if err := Decode(frame(&m), &got); err != nil || !reflect.DeepEqual(got, m) {
			t.Fatalf("got %+v and %v from %+v", got, err, m)
		}
	})
}

// checkFrame demands an error, or a message that is no larger than its frame, means the same when encoded again and
// can be given to a follower and to a leader.
func checkFrame(t *testing.T, b []byte) {
	var m, again Message
	if Decode(b, &m) != nil {
		return
	}
	if len(m.Entries)+len(m.Membership) > len(b) {
		t.Fatalf("%d bytes gave %d runs and %d members", len(b), len(m.Entries), len(m.Membership))
	}
	if err := Decode(frame(&m), &again); err != nil || !reflect.DeepEqual(again, m) {
		t.Fatalf("%+v came back as %+v and %v", m, again, err)
	}
	c, leader := led(t, 3, 3, func(c *Config) { c.MaxAppendBytes = 64 })
	c.propose(leader, "a", "b")
	for _, s := range c.servers[1:3] {
		m.From, m.To = 3, s.cfg.ID
		s.Step(c.now, &m)
		s.Messages(c.now)
		s.NextWrite()
		s.NextApply()
	}
}

func TestDamagedFramesGiveAMessageOrAnError(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		m := drawMessage(rt)
		b := frame(&m)
		for range rapid.IntRange(0, 3).Draw(rt, "changes") {
			b[rapid.IntRange(0, len(b)-1).Draw(rt, "at")] = rapid.Byte().Draw(rt, "byte")
		}
		checkFrame(t, b)
		checkFrame(t, b[:rapid.IntRange(0, len(b)).Draw(rt, "length")])
	})
}

func TestMalformedAppendsAreRefused(t *testing.T) {
	for name, r := range map[string]EntryBatch{
		"more entries than bytes": {Kind: KindCommand, Term: 2, Count: 1 << 60, Data: []byte{0}},
		"entry past the end":      {Kind: KindCommand, Term: 2, Count: 1, Data: []byte{9, 1}},
		"bytes left over":         {Kind: KindCommand, Term: 2, Count: 1, Data: []byte{0, 0}},
		"no entries":              {Kind: KindCommand, Term: 2},
		"unknown kind":            {Kind: 9, Term: 2, Count: 1, Data: []byte{0}},
		"bad configuration":       {Kind: KindConfig, Term: 2, Count: 1, Data: []byte{1, 7}},
		"term from the future":    commands(1, 3, "a"),
		"term going back":         commands(1, 1, "a"),
	} {
		if Decode(frame(&Message{Type: MsgAppend, Term: 2, LogTerm: 2, Entries: []EntryBatch{r}}), new(Message)) == nil {
			t.Errorf("%s: accepted", name)
		}
	}
}

func FuzzDecode(f *testing.F) {
	c, leader := led(f, 3, 4, nil)
	c.must(leader.Reconfigure(voters(1, 2, 4)))
	c.propose(leader, "a", "b")
	for _, m := range append(c.sent, Message{Type: MsgSnapshot, Term: 1, Index: 9, LogTerm: 1, Membership: voters(1, 2)}) {
		f.Add(frame(&m))
	}
	f.Fuzz(checkFrame)
}

func FuzzDecodeMembership(f *testing.F) {
	f.Add(voters(1, 2).toward(voters(2, 3)).Append(nil))
	f.Fuzz(func(t *testing.T, b []byte) {
		m, err := DecodeMembership(b)
		if err != nil {
			return
		}
		if again, err := DecodeMembership(m.Append(nil)); err != nil || !slices.Equal(again, m) || len(m) > len(b) {
			t.Fatalf("%v came back as %v and %v", m, again, err)
		}
	})
}
