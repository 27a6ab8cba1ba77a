// Package driver generates load and measures it.
//
// The engine is passive: it is told the time and the replies, and says when it wants to be woken. That keeps the
// rules of a true measurement in one place, where a fake clock can test them.
package driver

import (
	"math"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/analysis/check"
	"github.com/raftbench/raftbench/bench/internal/generator/inflight"
	"github.com/raftbench/raftbench/internal/workloads"
)

const (
	never = time.Duration(math.MaxInt64)
	// A wake-up costs tens of microseconds, so at high rates each one sends several operations.
	minSleep = 70 * time.Microsecond
	// Replies wait while the pacer sends, and one that is taken late counts as a slow answer. So the pacer then rests for
	// as long as it worked. The bound is for a pacer that only seemed to work, because it was off the processor.
	maxRest = time.Millisecond
	// A batch is sent when it is this large, so that the server can start on it while the next is drawn.
	batchOps, batchBytes = 512, 256 << 10
)

// operation is one of the workload's, as far as it has come. rmw and cas take two requests.
type operation struct {
	phase    *phase
	kind     workloads.Kind
	due      time.Duration
	sent     time.Duration // its current request
	began    time.Duration // its first request
	number   uint64        // the id of that request
	request  backends.Request
	key      []byte
	value    []byte // of its write; a part of the pool
	sum      uint32
	conflict bool
	resent   bool
}

// engine is used by one goroutine at a time. Its times count from the trial's origin.
type engine struct {
	clock      func() time.Duration
	target     backends.Target
	history    *check.Writer // nil if the trial is not checked
	values     *values
	router     workloads.Router
	stampSize  int // the first bytes of a value that the target overwrites
	staleReads staleReadProbe

	phases   []*phase  // the first is being drawn from
	meter    *recorder // nil outside the warm-up and the window
	inFlight *inflight.Table[operation]
	blocked  bool // the last due operation found no room

	batch      []backends.Request
	batchBytes int
	halves     []operation // second halves, to send
	record     check.Op
}

// idle reports whether every phase has been drawn and answered.
func (e *engine) idle() bool { return len(e.phases) == 0 && e.inFlight.Len() == 0 }

// wake gives up on overdue requests, sends what is due, and returns when to be woken again.
func (e *engine) wake() time.Duration {
	now := e.clock()
	next := never
	for id, op := range e.inFlight.All() {
		if deadline := op.sent + op.phase.timeout; deadline > now {
			break
		}
		e.ended(op, e.abandoned(id), now)
	}
	due := e.pump()
	if op := e.inFlight.Get(e.inFlight.Low()); op != nil {
		next = op.sent + op.phase.timeout
	}
	done := e.clock()
	return max(min(next, due), now+minSleep, done+min(done-now, maxRest))
}

// deliver takes replies. It returns when to be woken, if that may now be sooner.
func (e *engine) deliver(replies []backends.Reply) time.Duration {
	now := e.clock()
	var written *operation
	for i := range replies {
		op := e.inFlight.Get(replies[i].ID)
		if op == nil {
			e.probed(&replies[i], now)
			continue
		}
		if e.ended(op, &replies[i], now); op.request.Value != nil && replies[i].Outcome == backends.OK {
			written = op
		}
	}
	if written != nil {
		e.probe(written.request.Group, written.key, now)
	}
	if e.blocked || len(e.halves) > 0 {
		return e.pump()
	}
	e.meter.sealFinished(e.inFlight.Len() == 0)
	return never
}

// pump sends all that is due and has room, and returns when it next has something to do.
func (e *engine) pump() time.Duration {
	now := e.clock()
	for i := range e.halves {
		e.send(&e.halves[i], now)
	}
	e.halves = e.halves[:0]
	next := never
	for unsent := 0; len(e.phases) > 0; {
		p := e.phases[0]
		if !p.peek(now) {
			e.phases = e.phases[1:]
			continue
		}
		if p.due > now {
			next, e.blocked = p.due, false
			break
		}
		if p.paced() && now-p.due >= p.timeout {
			e.meter.unsent(p, now)
			p.take()
			if unsent++; unsent < 1<<16 {
				continue
			}
			next = now // let replies and Ctrl-C in
			break
		}
		if e.inFlight.Len() >= p.clients {
			next, e.blocked = p.expiry(), true
			break
		}
		e.begin(p, now)
		if len(e.batch) >= batchOps || e.batchBytes >= batchBytes {
			e.flush()
			now = e.clock()
		}
	}
	e.flush()
	e.meter.sealFinished(e.inFlight.Len() == 0)
	return next
}

var firstRequest = [workloads.NumKinds]backends.Op{
	workloads.Read: backends.Get, workloads.RMW: backends.Get, workloads.CAS: backends.Get,
	workloads.Update: backends.Put, workloads.Insert: backends.Put,
	workloads.Delete: backends.Delete, workloads.Scan: backends.Scan,
}

func (e *engine) begin(p *phase, now time.Duration) {
	id, op := e.inFlight.Add()
	op.phase, op.kind, op.due, op.sent, op.conflict, op.resent = p, p.op.Kind, p.due, now, false, false
	op.key, op.began, op.number = append(op.key[:0], p.op.Key...), now, id
	op.request = backends.Request{ID: id, Op: firstRequest[op.kind], Key: op.key, Group: e.router.Group(op.key)}
	switch op.kind {
	case workloads.Scan:
		op.request.Limit = p.op.Size
	case workloads.Update, workloads.Insert, workloads.RMW, workloads.CAS:
		op.value = e.values.of(p.salt, p.drawn, p.op.Size)
		if op.request.Op == backends.Put {
			op.request.Value = op.value
		}
	}
	e.meter.began(p, now, !e.blocked)
	e.meter.sent(op)
	p.take()
	e.queue(op)
}

// send starts the second half of an operation.
func (e *engine) send(half *operation, now time.Duration) {
	id, op := e.inFlight.Add()
	key := append(op.key[:0], half.key...)
	*op = *half
	op.key, op.sent = key, now
	op.request.ID, op.request.Key = id, key
	e.queue(op)
}

func (e *engine) queue(op *operation) {
	if e.history != nil {
		op.sum = e.sum(op.request.Value)
	}
	e.batch = append(e.batch, op.request)
	e.batchBytes += len(op.key) + len(op.request.Value)
}

// sum stands for a value in the history.
func (e *engine) sum(value []byte) uint32 { return check.Sum(value[min(e.stampSize, len(value)):]) }

func (e *engine) flush() {
	if len(e.batch) > 0 {
		e.target.Send(e.batch)
		e.batch, e.batchBytes = e.batch[:0], 0
	}
}

// ended takes the end of a request, which ends its operation or leads to the second half.
func (e *engine) ended(op *operation, reply *backends.Reply, now time.Duration) {
	e.inFlight.Remove(reply.ID)
	if e.history != nil {
		e.remember(op, reply, now)
	}
	if reply.Outcome == backends.OK && op.request.Op == backends.Get && op.kind != workloads.Read {
		e.follow(op, reply)
		return
	}
	if reply.Outcome != backends.OK && op.phase.resend && !op.resent {
		op.resent = true
		e.follow(op, reply)
		return
	}
	op.conflict = reply.Outcome == backends.OK && op.request.Op == backends.CAS && !reply.Swapped
	if op.phase.ended != nil {
		op.phase.ended(op, reply)
	}
	e.meter.ended(op, reply, now)
}

func (e *engine) follow(op *operation, read *backends.Reply) {
	if len(e.halves) < cap(e.halves) {
		e.halves = e.halves[:len(e.halves)+1] // keeps the key's buffer
	} else {
		e.halves = append(e.halves, operation{})
	}
	half := &e.halves[len(e.halves)-1]
	key := append(half.key[:0], op.key...)
	*half = *op
	half.key, half.request = key, backends.Request{Op: backends.Put, Value: op.value, Group: op.request.Group}
	if op.kind == workloads.CAS {
		half.request.Op, half.request.Expect, half.request.ExpectAt = backends.CAS, read.Seen, read.Position
	}
}

func (e *engine) remember(op *operation, reply *backends.Reply, now time.Duration) {
	r, req := &e.record, &op.request
	r.Kind, r.Outcome, r.ID, r.Key, r.Start, r.End = req.Op, reply.Outcome, req.ID, op.key, int64(op.sent), int64(now)
	r.Position, r.Seen, r.Expect, r.Sum, r.Swapped = reply.Position, reply.Seen, req.Expect, op.sum, reply.Swapped
	r.Limit, r.Items, r.ReadBack, r.Blind = req.Limit, r.Items[:0], op.phase.readBack, reply.Blind
	if req.Op == backends.Get {
		r.Sum = e.sum(reply.Value)
	}
	for _, item := range reply.Items {
		r.Items = append(r.Items, check.Item{Key: item.Key, ID: item.ID, Sum: e.sum(item.Value)})
	}
	e.history.Record(r)
}
