package backends

import (
	"context"
	"errors"
	"testing"
)

// scripted is a client that does what a request's key says, and then waits to be given up or fails.
type scripted struct {
	Client
	reached chan struct{}
	late    chan error
}

func (s scripted) Do(ctx context.Context, call *Call) (Reply, error) {
	if string(call.Key) != "unsent" {
		_ = call.Attempt("a:1")
	}
	if string(call.Key) == "refused" {
		call.Refused()
	}
	if call.Limit == 1 {
		return Reply{Cause: "broken", Position: 7}, errors.New("broken")
	}
	s.reached <- struct{}{}
	<-ctx.Done()
	s.late <- call.Attempt("b:2")
	return Reply{}, nil
}

func (scripted) Close() error { return nil }

func TestOnlyAWriteWithAnAttemptInDoubtIsUnknown(t *testing.T) {
	client, replies := scripted{reached: make(chan struct{}), late: make(chan error)}, make(chan Reply, 1)
	target := NewClientTarget(client, func(r []Reply) { replies <- r[0] })
	defer target.Close()
	var id uint64
	for _, c := range []struct {
		op   Op
		key  string
		want Outcome
	}{{Put, "sent", Unknown}, {Delete, "sent", Unknown}, {Put, "refused", Failed}, {CAS, "unsent", Failed}, {Get, "sent", Failed}} {
		id++
		target.Send([]Request{{ID: id, Op: c.op, Key: []byte(c.key), Limit: 1}})
		if got := <-replies; got.ID != id || got.Outcome != c.want || got.Cause != "broken" || got.Position != 0 {
			t.Errorf("%+v ended as %+v", c, got)
		}
		id++
		target.Send([]Request{{ID: id, Op: c.op, Key: []byte(c.key)}})
		<-client.reached
		if got := target.Abandon(id); got != c.want {
			t.Errorf("%+v was abandoned as %d", c, got)
		}
		if <-client.late == nil {
			t.Errorf("%+v could be sent after it was abandoned", c)
		}
	}
}

func TestAStampKeepsTheSizeAndTheRestOfAValue(t *testing.T) {
	text := []byte("the quick brown fox")
	for n := range len(text) {
		stored := Stamp(1<<40, text[:n])
		if len(stored) != max(n, StampSize) || StampedID(stored) != 1<<40 || string(stored[StampSize:]) != string(text[min(n, StampSize):n]) {
			t.Errorf("%q is stored as %q", text[:n], stored)
		}
	}
	if id := StampedID(text); id != 1<<64-1 {
		t.Errorf("a foreign value passed for write %d", id)
	}
}
