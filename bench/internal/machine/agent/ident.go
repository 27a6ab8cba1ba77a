package agent

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/machine/probe"
	"github.com/raftbench/raftbench/bench/internal/machine/relay"
	"github.com/raftbench/raftbench/internal/proc"
)

// A relay cannot read a product's bytes, or any under TLS, so it asks which process owns the dialling socket. That socket may be on
// another machine, whose agent answers as in the ident protocol (RFC 1413): the question is a line with the
// connection's two addresses, and the answer a line with the node's id, or 0.

const identTimeout = 5 * time.Second

// Ident implements Agent.
func (l *Local) Ident(context.Context) (string, error) {
	return inTrial(l, func(t *trial) (string, error) {
		port, err := probe.Listen(l.address.String(), l.tls)
		if err != nil {
			return "", err
		}
		t.ports[port.Addr().String()] = port
		go func() {
			for conn, err := port.Accept(); err == nil; conn, err = port.Accept() {
				go l.answerIdent(conn)
			}
		}()
		return port.Addr().String(), nil
	})
}

// Ident implements Agent.
func (r *Remote) Ident(ctx context.Context) (string, error) { return callIdent.Call(ctx, r, none{}) }

func (l *Local) answerIdent(conn net.Conn) {
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(identTimeout))
	var a, b string
	_, _ = fmt.Fscanln(io.LimitReader(conn, 256), &a, &b) // a question that is cut short does not parse
	from, fromErr := netip.ParseAddrPort(a)
	to, toErr := netip.ParseAddrPort(b)
	if fromErr == nil && toErr == nil {
		fmt.Fprintln(conn, l.owner(from, to))
	}
}

// owner returns the node of this machine that has the connection from one address to another, or 0.
func (l *Local) owner(from, to netip.AddrPort) backends.NodeID {
	pids := map[backends.NodeID]int{}
	_, _ = inTrial(l, func(t *trial) (none, error) { // with no trial, there is no node
		for _, c := range t.children {
			if c.node != 0 && !c.hasEnded() {
				pids[c.node] = c.cmd.Process.Pid
			}
		}
		return none{}, nil
	})
	return proc.Dialler(pids, from, to)
}

// dialler asks this machine first, and then the others' ident ports.
func (l *Local) dialler(idents []string) relay.Dialler {
	return func(from, to netip.AddrPort) (backends.NodeID, bool) {
		node, asked := l.owner(from, to), callersFirst(idents, from.Addr())
		for i := 0; node == 0 && i < len(asked); i++ {
			node = l.askIdent(asked[i], from, to)
		}
		return node, node != 0
	}
}

// callersFirst puts the ident ports at the caller's address first, since each question delays the connection by a few
// round trips. The rest stay, as a host may call from another of its addresses.
func callersFirst(idents []string, caller netip.Addr) []string {
	var first, rest []string
	for _, ident := range idents {
		if at, err := netip.ParseAddrPort(ident); err == nil && at.Addr() == caller {
			first = append(first, ident)
		} else {
			rest = append(rest, ident)
		}
	}
	return append(first, rest...)
}

func (l *Local) askIdent(address string, from, to netip.AddrPort) (node backends.NodeID) {
	conn, err := probe.Dial(context.Background(), address, l.tls, identTimeout)
	if err != nil {
		return 0
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(identTimeout))
	fmt.Fprintln(conn, from, to)
	_, _ = fmt.Fscanln(conn, &node) // no answer leaves 0
	return node
}
