package custom_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/raftbench/raftbench/custom"
)

func TestOpenNamesWhatIsWrongWithAConfig(t *testing.T) {
	for cause, spoil := range map[string]func(*custom.Config){
		"id must not be 0":   func(c *custom.Config) { c.ID = 0 },
		"required":           func(c *custom.Config) { c.Machine = nil },
		"heartbeat":          func(c *custom.Config) { c.Heartbeat = time.Minute },
		"below the shortest": func(c *custom.Config) { c.MaxElectionTimeout = time.Millisecond },
		"not among":          func(c *custom.Config) { c.ID = 2 },
		"listed twice":       func(c *custom.Config) { c.Members = append(c.Members, c.Members[0]) },
		"needs a voter":      func(c *custom.Config) { c.Members[0].Learner = true },
		"missing port":       func(c *custom.Config) { c.Members[0].Address = "localhost" },
		"listen":             func(c *custom.Config) { c.Listen = "127.0.0.1:-1" },
	} {
		cfg := custom.Config{
			ID: 1, Dir: t.TempDir(), Listen: "127.0.0.1:0", Machine: &notebook{},
			Members: []custom.Member{{ID: 1, Address: "127.0.0.1:0"}},
		}
		spoil(&cfg)
		if _, err := custom.Open(cfg); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want an error with %q", err, cause)
		}
	}
}

func TestRule1NothingIsAppliedUntilAMajorityHasSynced(t *testing.T) {
	var hooks [3]atomic.Pointer[func()]
	servers := start(t, 3, func(c *custom.Config) {
		c.BeforeSync = func() error { call(&hooks[c.ID-1]); return nil }
	})
	leader := servers[0]
	leader.propose(t, []byte("a"))
	eventually(t, "all have synced", func() bool { return servers[1].holds([]byte("a")) && servers[2].holds([]byte("a")) })
	var releases []func()
	for i := range 2 {
		hook, _, release := gate(t)
		hooks[i].Store(hook)
		releases = append(releases, release)
	}
	syncs := servers[2].Status().Syncs
	leader.propose(t, []byte("b"))
	eventually(t, "one follower has synced", func() bool { return servers[2].Status().Syncs > syncs })
	for range 20 { // each read is a round trip, which also shows that a stalled disk does not silence a server
		read := make(chan error)
		leader.ReadBarrier(func(err error) { read <- err })
		if err := <-read; err != nil || !leader.holds([]byte("a")) {
			t.Fatalf("applied with one copy synced, or the read failed: %v", err)
		}
	}
	releases[1]()
	leader.await(t, "ab")
}

func TestRule13AppliesGoOnWhileASnapshotIsWritten(t *testing.T) {
	s := start(t, 1, nil)[0]
	s.propose(t, []byte("a"))
	s.await(t, "a")
	hook, reached, release := gate(t)
	s.onWriteView.Store(hook)
	done := make(chan error)
	go func() { _, err := s.Snapshot(context.Background(), 0); done <- err }()
	<-reached
	s.propose(t, []byte("b"))
	s.await(t, "ab")
	release()
	if err := errors.Join(<-done, s.Close()); err != nil {
		t.Fatal(err)
	}
	s.open(t)
	s.await(t, "ab")
}

func TestRule15OlderSnapshotsAreDeleted(t *testing.T) {
	s := start(t, 1, nil)[0]
	for i := range 3 {
		s.propose(t, []byte("a"))
		s.await(t, strings.Repeat("a", i+1))
		if _, err := s.Snapshot(t.Context(), 0); err != nil {
			t.Fatal(err)
		}
	}
	if files, _ := filepath.Glob(filepath.Join(s.cfg.Dir, "*.snap")); len(files) != 1 {
		t.Fatalf("the snapshots are %v", files)
	}
}

// noise returns random commands of many sizes, and the text that they make.
func noise(total int) (cmds [][]byte, text string) {
	all := make([]byte, total)
	source := rand.NewChaCha8([32]byte{})
	_, _ = source.Read(all) // never fails
	for rest, random := all, rand.New(source); len(rest) > 0; {
		size := min(len(rest), 1+random.IntN(1<<random.IntN(21)))
		cmds, rest = append(cmds, rest[:size]), rest[size:]
	}
	return cmds, string(all)
}

func TestRule16AFollowerCatchesUpByAStreamedSnapshot(t *testing.T) {
	servers := start(t, 3, nil)
	leader, late := servers[0], servers[2]
	late.Close()
	cmds, text := noise(4 << 20)
	leader.propose(t, cmds...)
	leader.await(t, text)
	if _, err := leader.Snapshot(t.Context(), 0); err != nil {
		t.Fatal(err)
	}
	leader.propose(t, []byte("after"))
	leader.await(t, text+"after")
	for restores := range int64(2) { // the second time from its own disk
		late.open(t)
		late.await(t, text+"after")
		if got := late.restores.Load(); got != restores+1 {
			t.Fatalf("restored %d times", got)
		}
		late.Close()
	}
}

func TestAFollowerCatchesUpFromTheLeadersDisk(t *testing.T) {
	servers := start(t, 3, func(c *custom.Config) { c.NoSync = true })
	leader, late := servers[0], servers[2]
	late.Close()
	cmds, text := noise(12 << 20) // more than is kept in memory
	leader.propose(t, cmds...)
	leader.await(t, text)
	late.open(t)
	late.await(t, text)
}

func TestRule21AFailedSyncStopsTheNodeAndIsNotRetried(t *testing.T) {
	var broken atomic.Bool
	var attempts atomic.Int64
	errDisk, failed := errors.New("disk on fire"), make(chan error, 2)
	s := start(t, 1, func(c *custom.Config) {
		c.Failed = func(err error) { failed <- err }
		c.NoSync = true // nothing is preallocated then, so the hook sees only the syncs of batches
		c.BeforeSync = func() error {
			if broken.Load() && attempts.Add(1) == 1 {
				return errDisk
			}
			return nil
		}
	})[0]
	broken.Store(true)
	s.propose(t, []byte("a"))
	eventually(t, "the failure is reported", func() bool { return len(failed) > 0 })
	_, err := s.Propose([]byte("b"))
	if cause := <-failed; !errors.Is(cause, errDisk) || !errors.Is(err, custom.ErrStopped) {
		t.Fatalf("failed with %v, and then refused with %v", cause, err)
	}
	if s.Close(); s.Status().Leader != 0 || attempts.Load() != 1 || s.applied.Load() != 0 {
		t.Fatalf("after %d attempts and %d applies the status is %+v", attempts.Load(), s.applied.Load(), s.Status())
	}
}

func TestRule21ALockKeepsASecondNodeOut(t *testing.T) {
	cfg := start(t, 1, nil)[0].cfg
	cfg.Listen = "127.0.0.1:0"
	if _, err := custom.Open(cfg); err == nil || !strings.Contains(err.Error(), "in use") {
		t.Fatalf("a second Open gave %v", err)
	}
}

func TestASlowStateMachineDoesNotMakeAFollowerCampaign(t *testing.T) {
	servers := start(t, 3, func(c *custom.Config) {
		if c.ID == 3 {
			c.ElectionTimeout, c.MaxElectionTimeout = 500*time.Millisecond, 500*time.Millisecond
		}
	})
	hook, reached, _ := gate(t)
	servers[2].onApply.Store(hook)
	servers[0].propose(t, []byte("a"))
	<-reached
	time.Sleep(700 * time.Millisecond) // something must not happen, so there is no condition to wait on
	if leader := servers[2].Status().Leader; leader != 1 {
		t.Fatalf("the follower's leader is %d", leader)
	}
}

func TestTheStateMachineMayProposeAndRead(t *testing.T) {
	servers := start(t, 3, nil)
	leader := servers[0]
	again := func() {
		leader.onApply.Store(nil)
		leader.ReadBarrier(func(error) { leader.propose(t, []byte("b")) })
	}
	leader.onApply.Store(&again)
	leader.propose(t, []byte("a"))
	servers[1].await(t, "ab")
}

func TestCloseEndsEveryCallThatWaits(t *testing.T) {
	servers := start(t, 2, nil)
	leader := servers[0]
	servers[1].Close()
	results := make(chan error, 2)
	leader.ReadBarrier(func(err error) { results <- err })
	go func() { results <- leader.Reconfigure(context.Background(), leader.cfg.Members[:1]) }()
	eventually(t, "the change is under way", func() bool { return leader.Status().Changing })
	leader.Close()
	_, err := leader.Snapshot(t.Context(), 0)
	for _, err := range []error{<-results, <-results, err, leader.TransferLeader(t.Context(), 2)} {
		if !errors.Is(err, custom.ErrStopped) {
			t.Errorf("got %v", err)
		}
	}
}

func TestAskingForWhatIsSoAlreadyWaitsForNothing(t *testing.T) {
	s := start(t, 1, func(c *custom.Config) { c.Heartbeat, c.ElectionTimeout = time.Hour, 2*time.Hour })[0]
	eventually(t, "the no-op is applied", func() bool { return s.Status().Applied > 0 })
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if err := errors.Join(s.Reconfigure(ctx, s.cfg.Members), s.TransferLeader(ctx, 1)); err != nil {
		t.Fatal(err)
	}
}

func TestATransferEndsWhenNobodyIsLeftToLead(t *testing.T) {
	servers := start(t, 2, func(c *custom.Config) {
		if c.NoCheckQuorum = false; c.ID == 1 {
			c.ElectionTimeout = 200 * time.Millisecond
		}
	})
	servers[1].Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if err := servers[0].TransferLeader(ctx, 2); err == nil || ctx.Err() != nil {
		t.Fatalf("got %v", err)
	}
}

func TestReadsAtALeaderThatIsCutOffAreBounded(t *testing.T) {
	servers := start(t, 2, nil)
	servers[1].Close()
	var refused atomic.Int64
	for range 1<<16 + 10 {
		servers[0].ReadBarrier(func(err error) {
			if errors.Is(err, custom.ErrBusy) {
				refused.Add(1)
			}
		})
	}
	if refused.Load() != 10 {
		t.Fatalf("%d reads were refused", refused.Load())
	}
}

// BenchmarkCommit takes batches through three Nodes in one process, with real sockets and syncs.
func BenchmarkCommit(b *testing.B) {
	for _, shape := range [][2]int{{1, 64}, {512, 64}, {512, 1024}} {
		b.Run(fmt.Sprintf("%dx%dB", shape[0], shape[1]), func(b *testing.B) {
			applied := make(chan int, 1024)
			leader := start(b, 3, func(c *custom.Config) {
				c.Machine = counter{}
				if c.ID == 1 {
					c.Machine = counter{applied: applied}
				}
			})[0]
			cmds := slices.Repeat([][]byte{bytes.Repeat([]byte{1}, shape[1])}, shape[0])
			b.ReportAllocs()
			for b.Loop() {
				if _, err := leader.Propose(cmds...); err != nil {
					b.Fatal(err)
				}
				for n := 0; n < len(cmds); {
					n += <-applied
				}
			}
		})
	}
}

// counter reports how many entries it is given, and keeps nothing.
type counter struct {
	custom.StateMachine
	applied chan int
}

func (c counter) Apply(entries []custom.Entry) {
	if c.applied != nil {
		c.applied <- len(entries)
	}
}

func TestANodeLogsWhyItVotesAndStepsDown(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	file, err := os.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	servers := start(t, 2, func(c *custom.Config) {
		if c.ID == 1 {
			c.Log = slog.New(slog.NewTextHandler(file, nil))
		}
	})
	eventually(t, "the reasons are logged", func() bool {
		_ = servers[0].TransferLeader(t.Context(), 2) // on a busy machine it can time out, and is tried again
		log, _ := os.ReadFile(path)
		return bytes.Contains(log, []byte(`msg="stepping down"`)) && bytes.Contains(log, []byte("its log is up to date"))
	})
}
