package control

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/raftbench/raftbench/bench/internal/exit"
)

var double = Method[int, int]{Name: "double"}

// connect serves handler, and returns the client and a function that ends the server.
func connect(t *testing.T, handler func(context.Context, int) (int, error)) (*Client, context.CancelFunc) {
	s := NewServer()
	Handle(s, double, handler)
	near, far := net.Pipe()
	ctx, stop := context.WithCancel(t.Context())
	go func() {
		_ = s.Serve(ctx, far)
		far.Close()
	}()
	c := NewClient(near)
	t.Cleanup(c.Close)
	return c, stop
}

func TestCallsRunConcurrentlyAndGetTheirOwnReplies(t *testing.T) {
	const calls = 50
	var arrived, callers sync.WaitGroup
	arrived.Add(calls)
	c, _ := connect(t, func(_ context.Context, n int) (int, error) {
		arrived.Done()
		arrived.Wait()
		return 2 * n, nil
	})
	for n := range calls {
		callers.Go(func() {
			if got, err := double.Call(t.Context(), c, n); got != 2*n || err != nil {
				t.Errorf("double(%d) = %d, %v", n, got, err)
			}
		})
	}
	callers.Wait()
}

func TestErrorsKeepTheirTextAndKind(t *testing.T) {
	errs := []error{errors.New("plain"), exit.With(exit.BadInput, errors.New("bad")), fmt.Errorf("n2: %w", ErrGone), context.Canceled}
	codes := []exit.Code{exit.CouldNotRun, exit.BadInput, exit.CouldNotRun, exit.CouldNotRun}
	c, _ := connect(t, func(_ context.Context, i int) (int, error) { return 0, errs[i] })
	for i, want := range errs {
		_, err := double.Call(t.Context(), c, i)
		if err == nil || err.Error() != want.Error() || exit.Of(err) != codes[i] || errors.Is(err, ErrGone) != errors.Is(want, ErrGone) {
			t.Errorf("%q came back as %q with code %d", want, err, exit.Of(err))
		}
	}
	if _, err := (Method[int, int]{Name: "halve"}).Call(t.Context(), c, 1); err == nil || !strings.Contains(err.Error(), "halve") {
		t.Errorf("an unknown method gave %v", err)
	}
}

func TestGivingUpReachesTheHandler(t *testing.T) {
	ctx, giveUp := context.WithCancel(t.Context())
	released := make(chan struct{})
	c, _ := connect(t, func(ctx context.Context, _ int) (int, error) {
		giveUp()
		<-ctx.Done()
		close(released)
		<-t.Context().Done()
		return 0, nil
	})
	if _, err := double.Call(ctx, c, 1); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	<-released
}

func TestTheServersEndFailsCallsAsGone(t *testing.T) {
	called := make(chan struct{})
	c, stop := connect(t, func(ctx context.Context, _ int) (int, error) {
		close(called)
		<-ctx.Done()
		return 0, ctx.Err()
	})
	go func() {
		<-called
		stop()
	}()
	for range 2 { // one in flight, one after the end
		if _, err := double.Call(t.Context(), c, 1); !errors.Is(err, ErrGone) {
			t.Errorf("got %v", err)
		}
	}
}
