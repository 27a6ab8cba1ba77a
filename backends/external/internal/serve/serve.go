// Package serve is the program's side of the external protocol, for a backend that is written in Go. A library that
// can run both linked and behind the bridge shows what the bridge costs.
package serve

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/backends/external/internal/frame"
)

// statusInterval is how often the members and the count of syncs are looked at, since a backend does not announce them.
const statusInterval = 20 * time.Millisecond

// Declare returns what a program says of a backend.
func Declare(f backends.Factory) frame.Declaration {
	about, can := f.Describe(f.Defaults()), f.Capabilities
	d := frame.Declaration{
		Protocol: frame.Version, Name: about.Library, Version: cmp.Or(about.Version, "unknown"), LogStore: about.LogStore,
		LogFiles: f.LogFiles, Transport: about.Transport, ReadPath: about.ReadPath, Compaction: about.Compaction,
	}
	has := map[string]bool{
		frame.CanDurable: !can.Volatile, frame.CanReads: true, frame.CanFsyncOff: can.FsyncOff, frame.CanSnapshots: can.Snapshots,
		frame.CanMembership: can.Membership, frame.CanJoint: can.JointConsensus, frame.CanTransfer: can.Transfer,
	}
	d.Capabilities = slices.DeleteFunc(slices.Clone(frame.Capabilities), func(c string) bool { return !has[c] })
	for _, o := range f.Options {
		d.Options = append(d.Options, frame.Option{
			Name: o.Name, Kind: frame.Kinds[o.Kind], Default: o.Default, Help: o.Help, Choices: o.Choices, Min: o.Min, Max: o.Max,
		})
	}
	return d
}

// Main runs one replica for the node on descriptor 3, and exits.
func Main(d frame.Declaration, open func(backends.Config) (backends.Backend, error)) {
	file := os.NewFile(3, "descriptor 3")
	conn, err := net.FileConn(file)
	if err != nil {
		exit(fmt.Errorf("this program is for raftbench to start, as external.command: %w", err))
	}
	file.Close()
	hello, err := json.Marshal(d)
	if err != nil {
		exit(err)
	}
	s := &server{conn: conn, closed: make(chan struct{}), hasMembers: slices.Contains(d.Capabilities, frame.CanMembership)}
	s.machine = &machine{server: s}
	s.send(append(frame.New(frame.Hello), hello...))
	exit(s.run(open))
}

func exit(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

type server struct {
	conn       net.Conn // one Write is atomic, and blocks until it is complete
	closed     chan struct{}
	hasMembers bool
	id         backends.NodeID
	backend    backends.Backend
	machine    *machine
	leads      atomic.Bool
	cmds       [][]byte

	reporting sync.Mutex
	reported  backends.Status
}

// send leaves errors to run, which sees the socket end.
func (s *server) send(f frame.Frame) { _, _ = s.conn.Write(f.Sealed()) }

func (s *server) run(open func(backends.Config) (backends.Backend, error)) error {
	frames := frame.NewReader(s.conn)
	_, body, err := frames.Next()
	if err != nil {
		return nil // raftbench wanted only the declaration
	}
	call := body.Number()
	if s.backend, err = open(s.config(&body)); err != nil {
		return err
	}
	s.reportStatus()
	s.answer(call, 0, nil)
	go func() {
		for range time.Tick(statusInterval) {
			s.reportStatus()
		}
	}()
	for {
		kind, body, err := frames.Next()
		if err != nil {
			close(s.closed)
			return s.backend.Close()
		}
		s.receive(kind, &body)
	}
}

func (s *server) config(body *frame.Body) backends.Config {
	duration := func() time.Duration { return time.Duration(body.Number()) * time.Microsecond }
	s.id = backends.NodeID(body.Number())
	cfg := backends.Config{
		ID: s.id, Dir: string(body.Bytes()), Listen: string(body.Bytes()), Address: string(body.Bytes()),
		Heartbeat: duration(), ElectionTimeout: duration(), RoundTrip: duration(), Fsync: body.Flag(),
		Options: backends.Options{}, Machine: s.machine, Log: slog.Default(), Failed: exit, Dropped: s.drop,
		LeaderChanged: func(leader backends.NodeID, term uint64) {
			s.leads.Store(leader == s.id)
			s.send(frame.New(frame.Leader).Number(uint64(leader)).Number(term))
		},
	}
	for range body.Number() {
		cfg.Members = append(cfg.Members, body.Member())
	}
	for range body.Number() {
		name, value := body.Bytes(), body.Bytes()
		cfg.Options[string(name)] = string(value)
	}
	return cfg
}

func (s *server) receive(kind frame.Type, body *frame.Body) {
	if kind == frame.Propose {
		s.propose(body)
		return
	}
	ctx, call := context.Background(), body.Number()
	switch kind {
	case frame.Ping:
		s.answer(call, 0, nil)
	case frame.Read:
		s.backend.ReadBarrier(func(err error) { s.answer(call, 0, err) })
	case frame.Reconfigure:
		go s.reconfigure(call, body.Members())
	case frame.Transfer:
		to := backends.NodeID(body.Number())
		go func() { s.answer(call, 0, s.backend.TransferLeader(ctx, to)) }()
	case frame.Snapshot:
		keep := body.Number()
		go func() {
			index, err := s.backend.Snapshot(ctx, keep)
			s.answer(call, index, err)
		}()
	case frame.Chunk:
		s.machine.deliver(call, body.Bytes())
	}
}

// reconfigure watches the status closely, since a change may be under way for only a millisecond.
func (s *server) reconfigure(call uint64, to []backends.Member) {
	done := make(chan error, 1)
	go func() { done <- s.backend.Reconfigure(context.Background(), to) }()
	for began := time.Now(); len(done) == 0 && time.Since(began) < statusInterval; runtime.Gosched() {
		s.reportStatus()
	}
	err := <-done
	s.reportStatus()
	s.answer(call, 0, err)
}

// propose waits for a busy backend, as a node does, but not so long that the program would look hung.
func (s *server) propose(body *frame.Body) {
	cmds := s.cmds[:0]
	for body.More() {
		cmds = append(cmds, body.Bytes())
	}
	s.cmds = cmds
	for range 100 {
		accepted, err := s.backend.Propose(cmds)
		if cmds = cmds[accepted:]; !errors.Is(err, backends.ErrBusy) || !s.leads.Load() {
			break
		}
		time.Sleep(time.Millisecond)
	}
	for _, cmd := range cmds {
		s.drop(cmd, true)
	}
}

func (s *server) drop(cmd []byte, certain bool) {
	s.send(frame.New(frame.Dropped).Flag(certain).Bytes(cmd))
}

func (s *server) answer(call, index uint64, err error) {
	code, message := frame.Success, ""
	switch {
	case errors.Is(err, backends.ErrNotLeader):
		code = frame.NotLeader
	case errors.Is(err, backends.ErrBusy):
		code = frame.Busy
	case err != nil:
		code, message = frame.Failure, err.Error()
	}
	s.send(frame.New(frame.Done).Number(call).Number(code).Number(index).Text(message))
}

func (s *server) reportStatus() {
	s.reporting.Lock()
	defer s.reporting.Unlock()
	now, before := s.backend.Status(), s.reported
	s.reported = now
	if now.Syncs != before.Syncs {
		s.send(frame.New(frame.Syncs).Number(now.Syncs))
	}
	if s.hasMembers && (now.Changing != before.Changing || !slices.Equal(now.Members, before.Members)) {
		s.send(frame.New(frame.Members).Flag(now.Changing).Members(now.Members))
	}
}
