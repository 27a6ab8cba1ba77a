package dragonboat

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	db "github.com/lni/dragonboat/v3"
	"github.com/lni/dragonboat/v3/config"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/backends/internal/onegroup"
)

// host is one NodeHost with all of a node's groups. Its few goroutines serve every group, so an idle group has none.
type host struct {
	cfg      backends.Config
	tick     time.Duration
	nodeHost *db.NodeHost
	groups   []*backend

	ctx       context.Context // ends with Close
	cancel    context.CancelFunc
	workers   sync.WaitGroup
	closeOnce sync.Once

	writesStuck  chan struct{} // a group has commands that the library has not taken, or has dropped
	membersStale chan struct{} // a group's members or leader have changed
}

func open(cfg backends.Config) (backends.Backend, error) {
	return onegroup.Open(cfg, openGroups)
}

func openGroups(cfg backends.HostConfig) (backends.Host, error) {
	if err := Factory().CheckBounds(cfg.Options); err != nil {
		return nil, err
	}
	sizes := sizesFor(cfg.Options, len(cfg.Groups), cores())
	hostConfig, raftConfig, err := configure(cfg.Config, sizes)
	if err != nil {
		return nil, err
	}
	routeLogs(cfg.Config)
	h := &host{
		cfg:          cfg.Config,
		tick:         tickOf(cfg.Config, sizes),
		writesStuck:  make(chan struct{}, 1),
		membersStale: make(chan struct{}, 1),
	}
	h.ctx, h.cancel = context.WithCancel(context.Background())
	for g := range cfg.Groups {
		h.groups = append(h.groups, newBackend(h, g, cfg.Group(g)))
	}
	hostConfig.RaftEventListener, hostConfig.SystemEventListener = events{h}, events{h}
	hook := &syncHook{before: cfg.BeforeSync, failed: cfg.Failed, closing: h.ctx.Done()}
	if cfg.BeforeSync != nil {
		hostConfig.Expert.FS = hook.fileSystem()
	}
	if err := withQueues(sizes.queues, func() error { return h.start(hostConfig, raftConfig) }); err != nil {
		return nil, errors.Join(err, h.Close())
	}
	hook.armed.Store(true)
	h.workers.Go(h.writeLoop)
	h.workers.Go(h.watchMembers)
	if raftConfig.Quiesce {
		h.workers.Go(h.watchLeaders)
	}
	return h, nil
}

func (h *host) start(hostConfig config.NodeHostConfig, raftConfig config.Config) error {
	if h.cfg.TLS != nil {
		// The library takes only paths, and reads them at every dial. Each start writes them anew, so they need no sync.
		files, err := h.cfg.TLS.WriteFiles(h.credentialsDir())
		if err != nil {
			return fmt.Errorf("writing the TLS files: %w", err)
		}
		hostConfig.MutualTLS = true
		hostConfig.CAFile, hostConfig.CertFile, hostConfig.KeyFile = files.Authority, files.Certificate, files.Key
	}
	var err error
	if h.nodeHost, err = db.NewNodeHost(hostConfig); err != nil {
		return fmt.Errorf("starting dragonboat: %w", err)
	}
	if h.nodeHost == nil { // it recovers from some of its own panics, and then returns neither a host nor an error
		return errors.New("starting dragonboat: it gave up without a reason; see the log")
	}
	for _, b := range h.groups {
		if err := b.start(raftConfig); err != nil {
			return fmt.Errorf("starting Raft group %d: %w", b.cluster, err)
		}
	}
	return nil
}

func (h *host) credentialsDir() string { return filepath.Join(h.cfg.Dir, "tls") }

func (h *host) Group(group int) backends.Backend { return h.groups[group] }

// byCluster returns the group that the library knows by this id.
func (h *host) byCluster(id uint64) *backend { return h.groups[id-1] }

// Propose has nothing to merge: each of the library's workers writes all of its waiting groups with one sync.
func (h *host) Propose(proposals []backends.Proposal) {
	for i := range proposals {
		p := &proposals[i]
		p.Accepted, p.Err = h.groups[p.Group].Propose(p.Commands)
	}
}

func (h *host) Close() (err error) {
	h.closeOnce.Do(func() {
		h.cancel()
		for _, b := range h.groups {
			b.writes.reset(false)
			b.reads.close()
		}
		h.workers.Wait()
		if h.nodeHost != nil {
			h.nodeHost.Stop()
		}
		if h.cfg.TLS != nil {
			err = os.RemoveAll(h.credentialsDir())
		}
	})
	return err
}

// sleep waits for d, and reports whether ctx is still alive.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
