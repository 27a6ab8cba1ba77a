package etcdraft

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/raftbench/raftbench/backends"
)

// tape is a state machine that joins its commands into one text.
type tape struct {
	restoring, proceed chan struct{}

	mu   sync.Mutex
	text []byte
}

func (m *tape) String() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return string(m.text)
}

func (m *tape) Apply(entries []backends.Entry) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, e := range entries {
		m.text = append(m.text, e.Data...)
	}
}

type tapeView struct{ *strings.Reader }

func (tapeView) Release() {}

func (m *tape) Freeze() backends.View { return tapeView{strings.NewReader(m.String())} }

func (m *tape) Restore(r io.Reader) (err error) {
	m.restoring <- struct{}{}
	<-m.proceed
	m.mu.Lock()
	defer m.mu.Unlock()
	m.text, err = io.ReadAll(r)
	return err
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for began := time.Now(); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Since(began) > time.Minute {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func startTape(t *testing.T, id backends.NodeID, async string) (backends.Backend, *tape, backends.Member) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, errors.Join(err, l.Close()))
	self, m := backends.Member{ID: id, Address: l.Addr().String()}, &tape{restoring: make(chan struct{}, 8), proceed: make(chan struct{})}
	cfg := backends.Config{
		ID: id, Dir: t.TempDir(), Listen: self.Address, Address: self.Address, Machine: m, Options: Factory().Defaults(),
		Heartbeat: 20 * time.Millisecond, ElectionTimeout: time.Minute,
		LeaderChanged: func(backends.NodeID, uint64) {}, Failed: func(err error) { t.Error(err) },
	}
	if cfg.Options[optAsyncStorage] = async; id == 1 {
		cfg.Members = []backends.Member{self}
	}
	b, err := open(cfg)
	must(t, err)
	t.Cleanup(func() { must(t, b.Close()) })
	return b, m, self
}

// With two voters, nothing commits without the one that is restoring.
func TestAFollowerGoesOnAppendingWhileItRestoresASnapshot(t *testing.T) {
	for _, async := range []string{"true", "false"} {
		t.Run("async="+async, func(t *testing.T) {
			leader, applied, one := startTape(t, 1, async)
			follower, copied, two := startTape(t, 2, async)
			proceed := sync.OnceFunc(func() { close(copied.proceed) })
			defer proceed()
			write := func(word string, times int) {
				t.Helper()
				want := applied.String() + strings.Repeat(word, times)
				_, err := leader.Propose(bytes.Fields(bytes.Repeat([]byte(word+" "), times)))
				must(t, err)
				eventually(t, "a commit", func() bool { return applied.String() == want })
			}
			eventually(t, "a leader", func() bool { return leader.Status().Leader == 1 })
			write("before", 1)
			must(t, leader.Reconfigure(t.Context(), []backends.Member{one, {ID: 2, Address: two.Address, Learner: true}}))
			<-copied.restoring
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			must(t, leader.Reconfigure(ctx, []backends.Member{one, two}))
			write("during", 2*maxLoopBacklog)
			write("last", 1)

			saved := make(chan error, 1)
			go func() {
				_, err := follower.Snapshot(ctx, 0)
				saved <- err
			}()
			if write("later", 1); len(saved) > 0 || copied.String() != "" {
				t.Error("the state machine was used during Restore")
			}
			proceed()
			must(t, <-saved)
			write("after", 1)
			eventually(t, "the follower to hold the same", func() bool { return copied.String() == applied.String() })
		})
	}
}

func TestAFewLargeEntriesThatWaitedForARestoreAreNotAppliedOnTheLoop(t *testing.T) {
	machine := new(tape)
	h := &host{ctx: t.Context()}
	r := &replica{cfg: backends.Config{Machine: machine}, host: h, worker: newWorker(h, clock{}), restoring: &restoring{}}
	pack := make([]byte, 256<<10)
	for index := range uint64(32) {
		r.commands = append(r.commands, backends.Entry{Index: index + 1, Data: pack})
	}
	if r.continueRestore(); r.restoring == nil {
		t.Fatal("the loop applied 8 MiB itself")
	}
	if (<-r.worker.calls)(); r.restoring != nil || len(machine.String()) != 32*len(pack) {
		t.Errorf("%d bytes were applied, and the loop has the state machine back: %t", len(machine.String()), r.restoring == nil)
	}
}
