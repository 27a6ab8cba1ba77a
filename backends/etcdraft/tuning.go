package etcdraft

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"go.etcd.io/raft/v3"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/internal/transport"
)

const (
	// The library draws election timeouts in whole ticks. With etcd's ten, two followers often draw the same.
	ticksPerElection = 100
	// maxMessageBytes leaves room in a frame for the messages that travel with the largest one.
	maxMessageBytes     = transport.MaxFrame / 4
	maxUncommittedBytes = 256 << 20
	maxApplyBytes       = 64 << 20
)

// clock turns elapsed time into the library's ticks.
type clock struct {
	tick                time.Duration
	heartbeat, election int // in ticks
	last                time.Time
}

func newClock(heartbeat, election time.Duration) (clock, error) {
	if heartbeat <= 0 || election <= heartbeat {
		return clock{}, fmt.Errorf("the heartbeat (%v) must be above zero and below the election timeout (%v)", heartbeat, election)
	}
	perHeartbeat := ceilDiv(heartbeat, max(election/ticksPerElection, time.Millisecond))
	tick := heartbeat / time.Duration(perHeartbeat)
	// The first tick after a message can come at once, so one more keeps every timeout at T or above.
	return clock{tick: tick, heartbeat: perHeartbeat, election: ceilDiv(election, tick) + 1}, nil
}

func ceilDiv(a, b time.Duration) int { return int((a + b - 1) / b) }

// due returns the ticks that have passed. It makes up for a few missed ones, but not for a long stall: a node that
// resumes must read its waiting messages before it decides that the leader is gone.
func (c *clock) due(now time.Time) int {
	n := now.Sub(c.last) / c.tick
	c.last = c.last.Add(n * c.tick)
	return min(int(n), c.heartbeat)
}

// workerCount leaves half of the processors to the node's server, the transport and the garbage collector.
func workerCount(o backends.Options, groups, processors int) int {
	return min(cmp.Or(o.Int(optWorkers), max(1, processors/2)), groups)
}

// checkOptions refuses what the library would panic on.
func checkOptions(o backends.Options) error {
	if message, inflightBytes := o.Int(optMaxMessageBytes), o.Int(optMaxInflightBytes); inflightBytes < message {
		return fmt.Errorf("%s (%d) must be at least %s (%d)", optMaxInflightBytes, inflightBytes, optMaxMessageBytes, message)
	}
	return nil
}

func raftConfig(cfg backends.Config, c clock) *raft.Config {
	return &raft.Config{
		ID:                        uint64(cfg.ID),
		ElectionTick:              c.election,
		HeartbeatTick:             c.heartbeat,
		AsyncStorageWrites:        cfg.Options.Bool(optAsyncStorage),
		MaxSizePerMsg:             uint64(cfg.Options.Int(optMaxMessageBytes)),
		MaxInflightMsgs:           cfg.Options.Int(optMaxInflight),
		MaxInflightBytes:          uint64(cfg.Options.Int(optMaxInflightBytes)),
		MaxCommittedSizePerReady:  maxApplyBytes,
		MaxUncommittedEntriesSize: maxUncommittedBytes,
		CheckQuorum:               cfg.Options.Bool(optCheckQuorum),
		PreVote:                   cfg.Options.Bool(optPreVote),
		DisableProposalForwarding: true,
		StepDownOnRemoval:         true,
		Logger:                    logger{&raft.DefaultLogger{Logger: slog.NewLogLogger(cfg.Log.Handler(), slog.LevelWarn)}, cfg.Log},
	}
}

// logger demotes the library's information to debug level: with asynchronous storage it has some for most writes.
type logger struct {
	*raft.DefaultLogger
	log *slog.Logger
}

func (l logger) Info(v ...any) { l.Infof("%s", fmt.Sprint(v...)) }

func (l logger) Infof(format string, v ...any) {
	if l.log.Enabled(context.Background(), slog.LevelDebug) {
		l.log.Debug(fmt.Sprintf(format, v...))
	}
}
