package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/machine/control"
	"github.com/raftbench/raftbench/bench/internal/machine/crashfs"
)

// Serve is the agent of a remote controller. It returns once the stream closes or falls silent, or ctx ends, and by
// then its children and their files are gone.
func Serve(ctx context.Context, in io.Reader, out io.Writer, factories []backends.Factory) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	heard := &listener{Reader: in}
	go func() {
		if heard.silentFor(agentTimeoutBeats, beat, ctx.Done()) {
			cancel(fmt.Errorf("nothing came from the controller for %s", agentTimeoutBeats*beat))
		}
	}()
	// A login script may have left a line unfinished.
	if _, err := io.WriteString(out, "\n"+greeting+protocol+"\n"); err != nil {
		return fmt.Errorf("greeting the controller: %w", err)
	}
	s := &service{Server: control.NewServer(), factories: factories}
	s.offerMachine()
	s.offerTrial()
	err := s.Serve(ctx, struct {
		io.Reader
		io.Writer
	}{heard, out})
	if local := s.local.Load(); local != nil {
		err = errors.Join(err, local.Close())
	}
	return err
}

// service offers a Local's methods on a stream.
type service struct {
	*control.Server
	factories []backends.Factory
	local     atomic.Pointer[Local] // from the setup call on
}

func (s *service) offerMachine() {
	control.Handle(s.Server, callBuild, func(context.Context, none) (build, error) { return thisBuild(s.factories), nil })
	control.Handle(s.Server, callTime, func(context.Context, none) (int64, error) { return time.Now().UnixNano(), nil })
	control.Handle(s.Server, callSetup, s.setup)
	offerQuery(s, callHost, (*Local).Host)
	offerQuery(s, callExamine, (*Local).Examine)
	offerAction(s, callCheckMount, func(l *Local, ctx context.Context, _ none) error { return l.CheckMount(ctx) })
	offerQuery(s, callFreeDisk, (*Local).FreeDisk)
	offerQuery(s, callEcho, (*Local).Echo)
	offer(s, callRoundTrip, (*Local).RoundTrip)
}

func (s *service) offerTrial() {
	offerQuery(s, callBegin, (*Local).Begin)
	offerAction(s, callEnd, func(l *Local, ctx context.Context, _ none) error { return l.End(ctx) })
	offer(s, callReserve, (*Local).Reserve)
	offerAction(s, callStart, func(l *Local, ctx context.Context, r startRequest) error {
		return l.Start(ctx, r.Name, r.Role, r.Env)
	})
	offer(s, callFind, (*Local).Find)
	offerAction(s, callStartGroup, func(l *Local, ctx context.Context, r groupRequest) error {
		return l.StartGroup(ctx, r.Name, r.Role, r.Node)
	})
	offerAction(s, callExec, func(l *Local, ctx context.Context, r execRequest) error {
		return l.Exec(ctx, r.Name, r.Node, r.Command)
	})
	offerAction(s, callTerminate, (*Local).Terminate)
	offerQuery(s, callIdent, (*Local).Ident)
	offerAction(s, callKill, (*Local).Kill)
	offer(s, callPowerLoss, func(l *Local, ctx context.Context, r powerLossRequest) (crashfs.Loss, error) {
		return l.PowerLoss(ctx, r.Name, r.Cut)
	})
	offerAction(s, callPause, (*Local).Pause)
	offerAction(s, callResume, (*Local).Resume)
	offer(s, callWait, (*Local).Wait)
	offer(s, callChild, func(l *Local, ctx context.Context, r childRequest) ([]byte, error) {
		return l.Child(r.Name).Call(ctx, r.Method, r.Body)
	})
	offerQuery(s, callUsage, (*Local).Usage)
	offerQuery(s, callTraffic, (*Local).Traffic)
	offerAction(s, callDiscard, (*Local).Discard)
	offerAction(s, callRelease, (*Local).Release)
	offer(s, callRelay, (*Local).Relay)
	offerAction(s, callShape, (*Local).Shape)
	offerQuery(s, callLinks, (*Local).Links)
	offerAction(s, callPut, (*Local).putChunk)
	offer(s, callGet, (*Local).getChunk)
}

func offer[Req, Resp any](s *service, m control.Method[Req, Resp], f func(*Local, context.Context, Req) (Resp, error)) {
	control.Handle(s.Server, m, func(ctx context.Context, req Req) (resp Resp, err error) {
		local := s.local.Load()
		if local == nil {
			return resp, errors.New("the agent has not been set up")
		}
		return f(local, ctx, req)
	})
}

func offerQuery[Resp any](s *service, m control.Method[none, Resp], f func(*Local, context.Context) (Resp, error)) {
	offer(s, m, func(l *Local, ctx context.Context, _ none) (Resp, error) { return f(l, ctx) })
}

func offerAction[Req any](s *service, m control.Method[Req, none], f func(*Local, context.Context, Req) error) {
	offer(s, m, func(l *Local, ctx context.Context, req Req) (none, error) { return none{}, f(l, ctx, req) })
}

func (s *service) setup(_ context.Context, setup Setup) (none, error) {
	address, err := setup.listenAddress()
	if err != nil {
		return none{}, err
	}
	local, err := NewLocal(setup.Name, address.Unmap(), setup.DataDir, s.factories)
	if err == nil {
		local.tls, err = tlsConfig(setup.TLS)
	}
	if err == nil && !s.local.CompareAndSwap(nil, local) {
		err = errors.New("the agent has been set up already")
	}
	return none{}, err
}

func (s Setup) listenAddress() (netip.Addr, error) {
	if s.Address.IsValid() {
		return s.Address, nil
	}
	if s.Subnet.IsValid() {
		return ownAddressIn(s.Subnet)
	}
	// The client's address and port, then the server's.
	if fields := strings.Fields(os.Getenv("SSH_CONNECTION")); len(fields) == 4 {
		if address, err := netip.ParseAddr(fields[2]); err == nil {
			return address, nil
		}
	}
	return netip.Addr{}, errors.New("ssh did not tell the host's address; name its network with --host-subnet")
}

func ownAddressIn(subnet netip.Prefix) (netip.Addr, error) {
	own, err := net.InterfaceAddrs()
	if err != nil {
		return netip.Addr{}, fmt.Errorf("listing the host's addresses: %w", err)
	}
	for _, a := range own {
		if prefix, err := netip.ParsePrefix(a.String()); err == nil && subnet.Contains(prefix.Addr()) {
			return prefix.Addr(), nil
		}
	}
	return netip.Addr{}, fmt.Errorf("it has no address in %s, only %v", subnet, own)
}

func (l *Local) putChunk(_ context.Context, c chunk) error {
	flag := os.O_WRONLY
	if c.Offset == 0 {
		flag |= os.O_CREATE | os.O_TRUNC
	}
	file, err := l.open(c.Name, flag)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(c.Data, c.Offset)
	return errors.Join(err, file.Close())
}

// getChunk returns less than chunkSize only at the end of the file.
func (l *Local) getChunk(_ context.Context, c chunk) (chunk, error) {
	file, err := l.open(c.Name, os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) {
		return chunk{Missing: true}, nil
	}
	if err != nil {
		return chunk{}, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.NewSectionReader(file, c.Offset, chunkSize))
	return chunk{Data: data}, err
}
