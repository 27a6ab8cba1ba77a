package relay

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/raftbench/raftbench/backends"
)

const timeout = time.Minute

// bed is a relay in front of node 1. A caller names itself in its second byte.
type bed struct {
	testing.TB
	*Network
	address  string
	upstream *net.TCPListener
}

func newBed(t testing.TB) *bed {
	upstream, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	b := &bed{TB: t, Network: NewNetwork(), upstream: upstream}
	b.must(err)
	t.Cleanup(func() {
		b.Close()
		upstream.Close()
	})
	port, err := b.Listen("127.0.0.1", 1, upstream.Addr().String(), Caller(func(head []byte) (backends.NodeID, bool) {
		if len(head) < 2 {
			return 0, false
		}
		return backends.NodeID(head[1] - '0'), true
	}))
	b.must(err)
	b.address = port.Addr().String()
	return b
}

func (b *bed) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b *bed) keep(conn net.Conn, err error) *net.TCPConn {
	b.Helper()
	b.must(err)
	b.Cleanup(func() { conn.Close() })
	b.must(conn.SetDeadline(time.Now().Add(timeout)))
	return conn.(*net.TCPConn)
}

func (b *bed) dial(name string) *net.TCPConn {
	conn := b.keep(net.Dial("tcp", b.address))
	b.send(conn, name[:1])
	b.send(conn, name[1:])
	return conn
}

func (b *bed) accept(name string) *net.TCPConn {
	b.Helper()
	conn := b.keep(b.upstream.Accept())
	b.expect(conn, name)
	return conn
}

func (b *bed) connect(name string) (near, far *net.TCPConn) { return b.dial(name), b.accept(name) }

func (b *bed) send(conn net.Conn, text string) {
	b.Helper()
	_, err := io.WriteString(conn, text)
	b.must(err)
}

func (b *bed) expect(conn net.Conn, want string) {
	b.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(conn, got); err != nil || string(got) != want {
		b.Fatalf("read %.40q, %v; want %.40q", got, err, want)
	}
}

func (b *bed) expectEnd(conn net.Conn) {
	b.Helper()
	if n, err := conn.Read(make([]byte, 1)); n > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		b.Fatalf("the connection is open: read %d, %v", n, err)
	}
}

func (b *bed) expectSilence(conn net.Conn) {
	b.Helper()
	b.must(conn.SetReadDeadline(time.Now().Add(30 * time.Millisecond)))
	if n, err := conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		b.Fatalf("read %d, %v through a held link", n, err)
	}
	b.must(conn.SetReadDeadline(time.Now().Add(timeout)))
}

func (b *bed) await(from, to backends.NodeID, holds func(Counters) bool) Counters {
	b.Helper()
	for deadline := time.Now().Add(timeout); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		for _, c := range b.Counters() {
			if c.From == from && c.To == to && holds(c) {
				return c
			}
		}
	}
	b.Fatalf("the counters stay at %+v", b.Counters())
	return Counters{}
}

func TestHoldIsByDirectionAndKeepsBackTheEnd(t *testing.T) {
	b := newBed(t)
	near, far := b.connect("n2")
	otherNear, otherFar := b.connect("n3")
	b.Shape([]Rule{{From: 1, To: 2, Hold: true}})
	b.send(far, "held")
	b.must(far.CloseWrite())
	b.await(1, 2, func(c Counters) bool { return c.Held == 4 && c.Delivered == 0 })
	b.send(near, "the other way")
	b.expect(far, "the other way")
	b.send(otherFar, "another node")
	b.expect(otherNear, "another node")
	b.expectSilence(near)

	b.Shape(nil)
	b.expect(near, "held")
	b.expectEnd(near)
	b.send(near, "half open")
	b.expect(far, "half open")
}

func TestAHeldLinkBacksUpIntoTheSender(t *testing.T) {
	b := newBed(t)
	near, far := b.connect("n2")
	b.Shape([]Rule{{From: 2, To: 1, Hold: true}})
	text := string(noise(8 << 20))
	go func() { _, _ = io.WriteString(near, text) }()
	b.await(2, 1, func(c Counters) bool { return c.Held >= readSize })
	b.expectSilence(far)
	if c := b.await(2, 1, func(Counters) bool { return true }); c.Held > 2*readSize {
		t.Errorf("the relay took in %d bytes", c.Held)
	}
	b.Shape(nil)
	b.expect(far, text)
}

func TestAHeldLinkDoesNotTellThatTheNodeIsDown(t *testing.T) {
	b := newBed(t)
	b.upstream.Close()
	b.Shape([]Rule{{From: 2, To: 1, Hold: true}})
	near := b.dial("n2")
	b.await(2, 1, func(c Counters) bool { return c.Held == 2 })
	b.expectSilence(near)
	b.Shape(nil)
	b.expectEnd(near)
}

func TestReset(t *testing.T) {
	b := newBed(t)
	near, far := b.connect("n2")
	b.Shape([]Rule{{From: 2, To: 1, Reset: true}})
	b.expectEnd(near)
	b.expectEnd(far)
	b.expectEnd(b.dial("n2"))
	b.await(2, 1, func(c Counters) bool { return c.Resets == 2 && c.Delivered == 2 })

	b.Shape([]Rule{{From: 1, To: 2, Reset: true}})
	near, far = b.connect("n2")
	b.send(far, "a reply")
	b.expectEnd(near)
	b.await(1, 2, func(c Counters) bool { return c.Resets == 1 && c.Delivered == 0 })

	b.Shape([]Rule{{From: 1, To: 2, Hold: true}})
	near, far = b.connect("n2")
	b.send(far, "on its way")
	b.await(1, 2, func(c Counters) bool { return c.Held > 0 })
	b.Shape([]Rule{{From: 1, To: 2, Reset: true}})
	b.expectEnd(near)
}

func TestADeadNodeEndsTheCallersWrites(t *testing.T) {
	b := newBed(t)
	near, far := b.connect("n2")
	far.Close()
	for {
		if _, err := near.Write([]byte("x")); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatal(err)
		} else if err != nil {
			return
		}
	}
}

// These hold lower bounds only, which no load on the machine can break.
func TestDelayAndBandwidthAreNeverUndercut(t *testing.T) {
	b := newBed(t)
	near, far := b.connect("n2")
	timed := func(least time.Duration, text string, rules ...Rule) {
		b.Shape(rules)
		start := time.Now()
		go func() { _, _ = io.WriteString(near, text) }()
		b.expect(far, text)
		if took := time.Since(start); took < least {
			t.Errorf("under %+v it took %v, want at least %v", rules, took, least)
		}
	}
	timed(30*time.Millisecond, "ping", Rule{From: 2, To: 1, Delay: 10 * time.Millisecond}, Rule{From: 2, To: 1, Delay: 20 * time.Millisecond})
	timed(100*time.Millisecond, string(noise(200_000)), Rule{From: 2, To: 1, Bandwidth: 2e6}, Rule{From: 2, To: 1, Bandwidth: 1e9})
	b.await(2, 1, func(c Counters) bool { return c.Delayed == 4 && c.Throttled == 200_000 })
}

func TestPaceKeepsTheRateThroughLateWakeUps(t *testing.T) {
	var l link
	start := time.Now()
	now := start
	for left := 1_000_000; left > 0; {
		size, passed := l.pace(left, 1e6, start, now)
		left, now = left-size, passed.Add(time.Millisecond)
	}
	if took := l.freeAt.Sub(start); took != time.Second {
		t.Errorf("a second's bytes took %v", took)
	}
}

func TestJitterIsAroundTheDelay(t *testing.T) {
	random, rule := rand.New(rand.NewPCG(1, 2)), Rule{Delay: 100, Jitter: 10}
	var draws []time.Duration
	for range 1000 {
		draws = append(draws, rule.flight(random))
	}
	if low, high := slices.Min(draws), slices.Max(draws); low != 90 || high != 110 {
		t.Errorf("flights span %d to %d", low, high)
	}
}

func TestBytesKeepTheirOrderWhileRulesChange(t *testing.T) {
	b := newBed(t)
	near, far := b.connect("n2")
	sent, done := noise(4<<20), make(chan struct{})
	defer close(done)
	go func() {
		random := rand.New(rand.NewPCG(3, 4))
		rules := []Rule{{}, {}, {Hold: true}, {Delay: time.Millisecond, Jitter: 2 * time.Millisecond}, {Bandwidth: 20e6}}
		for {
			out, back := rules[random.IntN(len(rules))], rules[random.IntN(len(rules))]
			out.From, out.To, back.From, back.To = 2, 1, 1, 2
			b.Shape([]Rule{out, back})
			select {
			case <-done:
				return
			case <-time.After(500 * time.Microsecond):
			}
		}
	}()
	go func() {
		_, _ = io.Copy(far, far)
		far.Close()
	}()
	go func() {
		for piece := range slices.Chunk(sent, 1000) {
			_, _ = near.Write(piece)
		}
		_ = near.CloseWrite()
	}()
	if got, err := io.ReadAll(near); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("%d of %d bytes came back, or in another order: %v", len(got), len(sent), err)
	}
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

// BenchmarkRoundTrip40ms shows how closely the relay keeps to 20 ms each way.
func BenchmarkRoundTrip40ms(t *testing.B) {
	b := newBed(t)
	near, far := b.connect("n2")
	b.Shape([]Rule{{From: 2, To: 1, Delay: 20 * time.Millisecond}, {From: 1, To: 2, Delay: 20 * time.Millisecond}})
	var trips []time.Duration
	for t.Loop() {
		start := time.Now()
		b.send(near, "x")
		b.expect(far, "x")
		b.send(far, "x")
		b.expect(near, "x")
		trips = append(trips, time.Since(start))
	}
	slices.Sort(trips)
	t.ReportMetric(trips[len(trips)/2].Seconds()*1000, "p50-ms")
}
