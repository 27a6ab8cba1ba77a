package eventloop

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"testing"

	"github.com/raftbench/raftbench/internal/authority/authoritytest"
	"github.com/raftbench/raftbench/internal/tlsconn"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// rig is a loop whose connections echo whole lines at the end of each round.
type rig struct {
	t        *testing.T
	loop     *Loop
	listener net.Listener
	tls      *tls.Config // may be nil
	greeting string      // what a TLS peer sends right behind its handshake
	lines    []line
	batch    Batch
	onRound  func(lines int)
}

type line struct {
	conn *Conn
	text []byte
}

type echo struct {
	*Conn
	rig    *rig
	closed chan error
}

func (e echo) Receive(data []byte) (int, error) {
	if bytes.HasPrefix(data, []byte("bad")) {
		return 0, io.ErrNoProgress
	}
	used := bytes.LastIndexByte(data, '\n') + 1
	if used > 0 {
		e.rig.lines = append(e.rig.lines, line{e.Conn, data[:used]})
	}
	return used, nil
}

func (e echo) Closed(cause error) { e.closed <- cause }

func onEveryPoller(t *testing.T, onRound func() func(int), test func(*testing.T, *rig)) {
	for name, open := range map[string]func() (poller, error){"native": newPoller, "portable": newPortable, "tls": newPoller} {
		t.Run(name, func(t *testing.T) {
			p, err := open()
			must(t, err)
			r := &rig{t: t, onRound: func(int) {}}
			if name == "tls" {
				r.tls = authoritytest.Config(t)
			}
			if onRound != nil {
				r.onRound = onRound()
			}
			r.loop = start(p, func() {
				r.onRound(len(r.lines))
				for _, l := range r.lines {
					r.batch.Add(l.conn, l.text)
				}
				r.lines = r.lines[:0]
				r.batch.Send()
			})
			defer r.loop.Close()
			r.listener, err = net.Listen("tcp", "127.0.0.1:0")
			must(t, err)
			defer r.listener.Close()
			test(t, r)
		})
	}
}

func (r *rig) connect(limit int) (peer net.Conn, e echo) {
	peer, err := net.Dial("tcp", r.listener.Addr().String())
	must(r.t, err)
	r.t.Cleanup(func() { peer.Close() })
	socket, err := r.listener.Accept()
	must(r.t, err)
	if r.tls != nil { // the peer is plain crypto/tls, so this also shows that the two agree
		config := r.tls.Clone()
		config.ServerName = "127.0.0.1"
		client, done := tls.Client(peer, config), make(chan error)
		go func() {
			_, err := io.WriteString(client, r.greeting)
			done <- err
		}()
		socket, err = tlsconn.Server(r.t.Context(), socket, r.tls)
		must(r.t, errors.Join(err, <-done))
		peer = client
	}
	must(r.t, r.loop.Add(socket, limit, func(c *Conn) Receiver {
		e = echo{c, r, make(chan error, 1)}
		return e
	}))
	return peer, e
}

func TestEveryConnectionGetsItsOwnBytesBackHoweverTheyAreCut(t *testing.T) {
	onEveryPoller(t, nil, func(t *testing.T, r *rig) {
		var peers sync.WaitGroup
		for i := range uint64(3 * directWrites) {
			peer, _ := r.connect(1 << 30)
			random := rand.New(rand.NewPCG(i, 1))
			var sent []byte
			for range 40 {
				size := []int{10, 5000, 3 * roundBytes}[random.IntN(81)/40]
				sent = append(append(sent, bytes.Repeat([]byte{byte('c' + random.IntN(20))}, size)...), '\n')
			}
			if i == 0 { // more than the sockets hold, as nothing is read until all is written
				sent = bytes.Repeat(sent, 1+16<<20/len(sent))
			}
			peers.Go(func() {
				for rest := sent; len(rest) > 0; {
					n, err := peer.Write(rest[:min(len(rest), 1+random.IntN(20_000))])
					if rest = rest[n:]; err != nil {
						break
					}
				}
				got := make([]byte, len(sent))
				if _, err := io.ReadFull(peer, got); err != nil || !bytes.Equal(got, sent) {
					t.Errorf("connection %d got other bytes back (%v)", i, err)
				}
			})
		}
		peers.Wait()
	})
}

func TestDataRightBehindAHandshakeOrBeforeAClosingAlertIsDelivered(t *testing.T) {
	var rounds chan int
	onEveryPoller(t, func() func(int) {
		rounds = make(chan int, 2)
		return func(lines int) { rounds <- lines }
	}, func(t *testing.T, r *rig) {
		if r.tls == nil {
			return
		}
		r.greeting = "first\n"
		peer, e := r.connect(1 << 20)
		lines := <-rounds
		_, err := io.WriteString(peer, "last\n")
		must(t, errors.Join(err, peer.(*tls.Conn).CloseWrite()))
		if cause := <-e.closed; !errors.Is(cause, io.EOF) || lines+<-rounds != 2 {
			t.Errorf("closed with %v, or a line was lost", cause)
		}
	})
}

func TestWhatArrivesDuringARoundIsGatheredIntoTheNext(t *testing.T) {
	var rounds chan int
	onEveryPoller(t, func() func(int) {
		rounds = make(chan int)
		return func(lines int) { rounds <- lines; <-rounds }
	}, func(t *testing.T, r *rig) {
		peers := make([]net.Conn, 50)
		for i := range peers {
			peers[i], _ = r.connect(1 << 20)
		}
		for _, peers := range [][]net.Conn{peers[:1], peers} {
			for _, peer := range peers {
				_, err := io.WriteString(peer, "hello\n")
				must(t, err)
			}
			if len(peers) == 1 && <-rounds != 1 { // a lone request does not wait for others
				t.Error("the first round had more than the one line")
			}
		}
		rounds <- 0
		count := 0
		for lines := 0; lines < len(peers); count++ {
			lines += <-rounds
			rounds <- 0
		}
		if count > len(peers)/5 { // the system may deliver a few of them late
			t.Errorf("%d lines that were waiting took %d rounds", len(peers), count)
		}
	})
}

func TestTheReceiverHearsWhyAConnectionEnded(t *testing.T) {
	onEveryPoller(t, nil, func(t *testing.T, r *rig) {
		for _, c := range []struct {
			want error
			end  func(net.Conn, echo)
		}{
			{errHungUp, func(peer net.Conn, _ echo) {
				if secured, ok := peer.(*tls.Conn); ok {
					peer = secured.NetConn()
				}
				peer.Close()
			}},
			{io.ErrNoProgress, func(peer net.Conn, _ echo) { _, _ = io.WriteString(peer, "bad") }},
			{io.ErrShortWrite, func(_ net.Conn, e echo) { e.Close(io.ErrShortWrite) }},
			{ErrFull, func(_ net.Conn, e echo) { // a peer that does not read
				for data := make([]byte, 1<<20); e.cause.Load() == nil; {
					new(Batch).Add(e.Conn, data)
				}
			}},
			{net.ErrClosed, func(net.Conn, echo) { r.loop.Close() }},
		} {
			peer, e := r.connect(1 << 20)
			c.end(peer, e)
			if cause, err := <-e.closed, e.Send([]byte("late")); !errors.Is(cause, c.want) || !errors.Is(err, c.want) {
				t.Errorf("closed with %v, then sending gave %v; want %v", cause, err, c.want)
			}
			_, _ = io.Copy(io.Discard, peer) // returns only if the socket was closed
		}
	})
}
