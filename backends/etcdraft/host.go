package etcdraft

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"sync"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/backends/internal/onegroup"
	"github.com/raftbench/raftbench/internal/transport"
)

// host is one node: a replica of each group, and the workers, log and transport that they share. A node with one
// group is a host too, and differs only in its log.
type host struct {
	cfg      backends.Config
	async    bool
	net      *transport.Transport
	disk     store
	writer   *writer // idle unless async
	workers  []*worker
	replicas []*replica // by group
	streams  streamLimit

	ctx      context.Context // ends with Close or a failure
	stop     context.CancelFunc
	running  sync.WaitGroup
	failOnce sync.Once
	close    func() error
}

func open(cfg backends.Config) (backends.Backend, error) {
	return onegroup.Open(cfg, openGroups)
}

func openGroups(cfg backends.HostConfig) (backends.Host, error) {
	if cfg.Log == nil {
		cfg.Log = slog.New(slog.DiscardHandler)
	}
	h := &host{cfg: cfg.Config, async: cfg.Options.Bool(optAsyncStorage)}
	h.ctx, h.stop = context.WithCancel(context.Background())
	h.close = sync.OnceValue(h.release)
	if err := h.start(cfg); err != nil {
		return nil, errors.Join(fmt.Errorf("open etcdraft: %w", err), h.close())
	}
	return h, nil
}

func (h *host) start(cfg backends.HostConfig) error {
	clock, err := newClock(cfg.Heartbeat, cfg.ElectionTimeout)
	if err != nil {
		return err
	}
	if err := cmp.Or(Factory().CheckBounds(cfg.Options), checkOptions(cfg.Options)); err != nil {
		return err
	}
	found, err := h.openStore(len(cfg.Groups))
	if err != nil {
		return err
	}
	for range workerCount(cfg.Options, len(cfg.Groups), runtime.GOMAXPROCS(0)) {
		h.workers = append(h.workers, newWorker(h, clock))
	}
	for group := range cfg.Groups {
		own := cfg.Group(group)
		if len(cfg.Groups) > 1 {
			own.Log = own.Log.With("group", group+1)
		}
		w := h.workers[group%len(h.workers)]
		r, err := newReplica(w, group, own, found[group])
		if err != nil {
			return err
		}
		h.replicas, w.replicas = append(h.replicas, r), append(w.replicas, r)
	}
	if err := h.listen(); err != nil {
		return err
	}
	h.writer = newWriter(h)
	for _, w := range h.workers {
		w.start()
	}
	if shared, ok := h.disk.(*sharedLog); ok {
		h.running.Go(func() { h.trimLog(shared) })
	}
	return nil
}

// openStore returns what each group has on disk.
func (h *host) openStore(groups int) ([]recovered, error) {
	if groups == 1 {
		j, found, err := openJournal(h.cfg)
		if err == nil {
			h.disk = j
		}
		return []recovered{found}, err
	}
	shared, found, err := openSharedLog(h.cfg, groups)
	if err == nil {
		h.disk = shared
	}
	return found, err
}

func (h *host) listen() (err error) {
	cfg := transport.Config{
		ID: uint64(h.cfg.ID), Listen: h.cfg.Listen, Address: h.cfg.Address, Log: h.cfg.Log,
		Receive: h.receive, Stream: h.receiveSnapshot, Unreachable: h.unreachable,
	}
	if h.cfg.TLS != nil {
		if cfg.TLS, err = h.cfg.TLS.TLSConfig(); err != nil {
			return err
		}
	}
	h.net, err = transport.Listen(cfg)
	return err
}

func (h *host) sharded() bool { return len(h.replicas) > 1 }

func (h *host) Group(group int) backends.Backend { return h.replicas[group] }

// Propose wakes the workers only once all commands are queued, so that they share a turn.
func (h *host) Propose(proposals []backends.Proposal) {
	for i := range proposals {
		p := &proposals[i]
		p.Accepted, p.Err = h.replicas[p.Group].enqueue(p.Commands)
	}
	for _, p := range proposals {
		h.replicas[p.Group].worker.signal()
	}
}

// Purge implements backends.Purger. Any replica purges the log that they all share.
func (h *host) Purge(ctx context.Context) error { return h.replicas[0].Purge(ctx) }

func (h *host) Close() error { return h.close() }

func (h *host) release() (err error) {
	h.stop()
	h.running.Wait()
	for _, r := range h.replicas {
		r.snapshotting <- struct{}{} // for good: no Snapshot runs from here on
	}
	if h.net != nil {
		err = h.net.Close()
	}
	if h.disk != nil {
		err = errors.Join(err, h.disk.close())
	}
	return err
}

// fail stops the host, from any goroutine.
func (h *host) fail(err error) {
	h.failOnce.Do(func() {
		h.stop()
		h.cfg.Failed(err)
	})
}

// receive decodes on the connection's goroutine, beside the workers and not in them.
func (h *host) receive(from uint64, frames [][]byte) {
	batches := make([][]*envelope, len(h.workers))
	for _, frame := range frames {
		err := decodeMessages(frame, from, uint64(h.cfg.ID), len(h.replicas), func(e *envelope) {
			worker := e.group % len(h.workers)
			batches[worker] = append(batches[worker], e)
		})
		if err != nil {
			h.cfg.Log.Warn("dropped a damaged frame", "from", from, "error", err)
		}
	}
	for i, w := range h.workers {
		if len(batches[i]) > 0 {
			select {
			case w.inbox <- batches[i]:
				w.signal()
			case <-h.ctx.Done():
			}
		}
	}
}

func (h *host) unreachable(to uint64) {
	for _, w := range h.workers {
		w.post(func() {
			for _, r := range w.replicas {
				r.reportUnreachable(to)
			}
		})
	}
}
