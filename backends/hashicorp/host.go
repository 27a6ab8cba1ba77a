package hashicorp

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"

	"github.com/hashicorp/raft"
	"golang.org/x/sync/errgroup"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/backends/internal/onegroup"
	"github.com/raftbench/raftbench/internal/disk"
)

const (
	connectionPool = 3
	startAtOnce    = 64 // groups, which so share the syncs of their start
)

// host is a node's instances of the library, one for each group, and what they share.
type host struct {
	groups  []*backend
	network io.Closer
	storage io.Closer
	syncs   syncGuard

	offline   chan struct{} // closed once Close has cut the network
	workers   sync.WaitGroup
	closeOnce sync.Once
}

// open runs one group as Consul and Vault do, on raft-wal and the library's own transport.
func open(cfg backends.Config) (backends.Backend, error) {
	return onegroup.Open(cfg, func(cfg backends.HostConfig) (backends.Host, error) { return openHost(cfg, (*host).startOne) })
}

// openGroups runs the groups on one log and one transport. raft-wal would sync once for each group, and the library's
// transport would hold about 1 MiB of buffers for each follower of each.
func openGroups(cfg backends.HostConfig) (backends.Host, error) {
	if err := checkGroups(len(cfg.Groups), runtime.GOMAXPROCS(0), cfg.ElectionTimeout); err != nil {
		return nil, err
	}
	return openHost(cfg, (*host).startMany)
}

func openHost(cfg backends.HostConfig, start func(*host, backends.Config, sizes) error) (backends.Host, error) {
	if err := Factory().CheckBounds(cfg.Options); err != nil {
		return nil, err
	}
	h := &host{offline: make(chan struct{})}
	h.syncs = syncGuard{before: cfg.BeforeSync, failed: cfg.Failed, closing: h.offline}
	s := sizesFor(cfg.Config, len(cfg.Groups))
	if _, err := configure(cfg.Config, s); err != nil {
		return nil, err
	}
	for g := range cfg.Groups {
		h.groups = append(h.groups, newBackend(h, cfg.Group(g), s))
	}
	if err := start(h, cfg.Config, s); err != nil {
		return nil, errors.Join(err, h.Close())
	}
	return h, nil
}

func (h *host) startOne(cfg backends.Config, s sizes) error {
	log, err := openWALStore(cfg, &h.syncs)
	if err != nil {
		return err
	}
	h.storage = log
	stream, err := listen(cfg)
	if err != nil {
		return err
	}
	network := raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream: stream, Logger: newLogger(cfg.Log), MaxPool: connectionPool, Timeout: rpcTimeout,
		MaxRPCsInFlight: s.inFlight, MsgpackUseNewTimeFormat: true,
	})
	h.network = network
	if err := h.groups[0].start(cfg.Dir, log, transport{network}); err != nil {
		return err
	}
	h.syncs.armed.Store(true)
	return nil
}

func (h *host) startMany(cfg backends.Config, s sizes) error {
	shared, err := openSharedLog(filepath.Join(cfg.Dir, "pebble"), cfg, &h.syncs)
	if err != nil {
		return err
	}
	h.storage = shared
	stream, err := listen(cfg)
	if err != nil {
		return err
	}
	network := newMux(stream, len(h.groups), s.inFlight, cfg.Log)
	h.network = network
	var starts errgroup.Group
	starts.SetLimit(startAtOnce)
	for g, b := range h.groups {
		b.cfg.Log = cfg.Log.With("group", g+1)
		starts.Go(func() error {
			dir := filepath.Join(cfg.Dir, "groups", strconv.Itoa(g+1))
			log, err := shared.group(g)
			if err = errors.Join(err, disk.OS{}.MkdirAll(dir)); err == nil {
				err = b.start(dir, log, network.groups[g])
			}
			if err != nil {
				return fmt.Errorf("group %d: %w", g+1, err)
			}
			return nil
		})
	}
	if err := starts.Wait(); err != nil {
		return err
	}
	h.syncs.armed.Store(true)
	network.serve()
	return nil
}

func (h *host) Group(group int) backends.Backend { return h.groups[group] }

// Propose has nothing to merge: the shared log and transport gather what the groups write and send at the same time.
func (h *host) Propose(proposals []backends.Proposal) {
	for i := range proposals {
		p := &proposals[i]
		p.Accepted, p.Err = h.groups[p.Group].Propose(p.Commands)
	}
}

func (h *host) Close() (err error) {
	h.closeOnce.Do(func() {
		var stopped []raft.Future
		for _, b := range h.groups {
			b.cancel()
			if b.raft != nil {
				stopped = append(stopped, b.raft.Shutdown())
			}
		}
		if h.network != nil {
			err = h.network.Close() // before the wait, which a call to a silent peer would hold up
		}
		close(h.offline)
		for _, shutdown := range stopped {
			err = errors.Join(err, shutdown.Error())
		}
		h.workers.Wait()
		if h.storage != nil {
			err = errors.Join(err, h.storage.Close())
		}
	})
	return err
}
