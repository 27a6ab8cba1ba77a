// Package control carries typed calls from the controller to another process: a node, a load generator or a remote
// agent. Calls share one byte stream and run concurrently. Bodies are JSON.
package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/raftbench/raftbench/bench/internal/exit"
)

// ErrGone means that the process called is not running, or ended before it replied.
var ErrGone = errors.New("the process is not running")

// Caller reaches one process.
type Caller interface {
	// Call returns the reply's body. When ctx ends it returns at once, even if the process is stopped, and the
	// handler's context ends as soon as the process runs.
	Call(ctx context.Context, method string, body []byte) ([]byte, error)
}

// Method names a call and fixes its types for both ends.
type Method[Req, Resp any] struct{ Name string }

// Call runs the method in the process that c reaches. A handler's error keeps its text and its exit code.
func (m Method[Req, Resp]) Call(ctx context.Context, c Caller, req Req) (Resp, error) {
	var resp Resp
	body, err := json.Marshal(req)
	if err != nil {
		return resp, fmt.Errorf("encoding the call %s: %w", m.Name, err)
	}
	if body, err = c.Call(ctx, m.Name, body); err != nil {
		return resp, err
	}
	if err := json.Unmarshal(body, &resp); err != nil {
		return resp, fmt.Errorf("decoding the reply to %s: %w", m.Name, err)
	}
	return resp, nil
}

// frame is the unit on the stream, in gob. Both ends are the same build, so it has no version of its own.
type frame struct {
	ID     uint64
	Cancel bool   // the caller no longer waits for call ID
	Method string // of a call
	Body   []byte
	Error  *failure // of a reply
}

// failure is a handler's error as it crosses the stream.
type failure struct {
	Text string
	Code exit.Code
	Gone bool // a forwarded call found its process gone
}

func (f *failure) Error() string { return f.Text }

func (f *failure) Is(target error) bool { return f.Gone && target == ErrGone }

func failureOf(err error) *failure {
	if err == nil {
		return nil
	}
	return &failure{Text: err.Error(), Code: exit.Of(err), Gone: errors.Is(err, ErrGone)}
}

func (f *failure) restore() error {
	// These two are what exit.Of makes of an unmarked error, and only the controller's own context interrupts it.
	if f.Code == exit.CouldNotRun || f.Code == exit.Interrupted {
		return f
	}
	return exit.With(f.Code, f)
}
