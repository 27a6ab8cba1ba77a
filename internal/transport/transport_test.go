package transport

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

const waitLimit = 30 * time.Second

type testNode struct {
	*Transport
	frames      chan []byte
	unreachable chan uint64
}

func start(t testing.TB, cfg Config) testNode {
	t.Helper()
	n := testNode{frames: make(chan []byte, 1<<12), unreachable: make(chan uint64, 1)}
	if cfg.Listen == "" {
		cfg.Listen = "127.0.0.1:0"
	}
	if cfg.Receive == nil {
		cfg.Receive = func(_ uint64, frames [][]byte) {
			for _, f := range frames {
				n.frames <- bytes.Clone(f)
			}
		}
	}
	cfg.Unreachable = func(to uint64) {
		select {
		case n.unreachable <- to:
		default:
		}
	}
	var err error
	if n.Transport, err = Listen(cfg); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { n.Close() })
	return n
}

func next[T any](t testing.TB, c <-chan T) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(waitLimit):
		t.Fatal("nothing came")
		panic("unreachable")
	}
}

// sendUntil repeats a frame, as Raft would, until something comes on c.
func sendUntil[T any](t *testing.T, from testNode, to uint64, c <-chan T) T {
	t.Helper()
	for deadline := time.Now().Add(waitLimit); time.Now().Before(deadline); {
		from.Send(to, []byte("again"))
		select {
		case v := <-c:
			return v
		case <-time.After(time.Millisecond):
		}
	}
	t.Fatal("nothing came")
	panic("unreachable")
}

func randomBytes(seed byte, n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(b)
	return b
}

func TestFramesArriveWholeAndInOrderFromTheFirst(t *testing.T) {
	a, b := start(t, Config{ID: 1}), start(t, Config{ID: 2})
	a.SetPeer(2, b.Addr())
	sizes := []int{5, 0, 1, readSize - headerSize, readSize, 3, 5 << 20, 100}
	for range 2 { // while connecting, and once connected
		for i, size := range sizes {
			if f := randomBytes(byte(i), size); !a.Send(2, f[:size/3], nil, f[size/3:]) {
				t.Fatalf("frame %d was dropped", i)
			}
		}
		for i, size := range sizes {
			if !bytes.Equal(next(t, b.frames), randomBytes(byte(i), size)) {
				t.Fatalf("frame %d differs", i)
			}
		}
	}
}

func TestAnswersACallerThatItWasNotToldOf(t *testing.T) {
	a, b := start(t, Config{ID: 1}), start(t, Config{ID: 2})
	if b.Send(1, []byte("early")) {
		t.Error("a frame for an unknown peer was accepted")
	}
	a.SetPeer(2, b.Addr())
	a.Send(2, []byte("ping"))
	next(t, b.frames)
	b.Send(1, []byte("pong"))
	if got := next(t, a.frames); string(got) != "pong" {
		t.Errorf("got %q", got)
	}
}

func TestReportsALostPeerAndReachesItAfterARestart(t *testing.T) {
	a, b := start(t, Config{ID: 1}), start(t, Config{ID: 2})
	a.SetPeer(2, b.Addr())
	sendUntil(t, a, 2, b.frames)
	b.Close()
	if to := next(t, a.unreachable); to != 2 {
		t.Errorf("unreachable: node %d", to)
	}
	sendUntil(t, a, 2, start(t, Config{ID: 2, Listen: b.Addr()}).frames)
}

func TestAnotherNodeAtThePortGetsNothing(t *testing.T) {
	a, other, b := start(t, Config{ID: 1}), start(t, Config{ID: 3}), start(t, Config{ID: 2})
	a.SetPeer(2, other.Addr()) // accepts, and then closes
	sendUntil(t, a, 2, a.unreachable)
	a.SetPeer(2, b.Addr())
	sendUntil(t, a, 2, b.frames)
	if len(other.frames) > 0 {
		t.Error("node 3 received frames for node 2")
	}
}

func TestAStalledLinkQueuesWithinTheLimitAndLosesNothingAccepted(t *testing.T) {
	heal, arrived := make(chan struct{}), make(chan int, 1<<12)
	b := start(t, Config{ID: 2, Receive: func(_ uint64, frames [][]byte) {
		<-heal
		for _, f := range frames {
			arrived <- int(f[0])
		}
	}})
	a := start(t, Config{ID: 1})
	a.SetPeer(2, b.Addr())
	frame, accepted := make([]byte, 1<<20), 0
	for ; accepted < 250 && a.Send(2, []byte{byte(accepted)}, frame); accepted++ {
	}
	close(heal)
	if accepted == 250 {
		t.Fatal("the queue has no bound")
	}
	for want := range accepted {
		if got := next(t, arrived); got != want {
			t.Fatalf("got frame %d, want %d", got, want)
		}
	}
}

func TestSendAndReceiveDoNotAllocate(t *testing.T) {
	got := make(chan struct{}, 1)
	a, b := start(t, Config{ID: 1}), start(t, Config{ID: 2, Receive: func(uint64, [][]byte) { got <- struct{}{} }})
	a.SetPeer(2, b.Addr())
	head, body := make([]byte, 8), make([]byte, 100)
	if n := testing.AllocsPerRun(200, func() { a.Send(2, head, body); <-got }); n > 0 {
		t.Errorf("%v allocations a frame", n)
	}
}

func TestStream(t *testing.T) {
	payload := randomBytes(1, 3*chunkSize+17)
	read := make(chan error, 1)
	b := start(t, Config{ID: 2, Stream: func(_ uint64, r io.Reader) error {
		got, err := io.ReadAll(r)
		if err == nil && !bytes.Equal(got, payload) {
			err = errors.New("wrong payload")
		}
		read <- err
		return err
	}})
	a := start(t, Config{ID: 1})
	a.SetPeer(2, b.Addr())
	transfer := func(data []byte, giveUp bool) (sent, received error) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		w, err := a.OpenStream(ctx, 2)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := w.Write(data); err != nil {
			t.Fatal(err)
		}
		if giveUp {
			cancel()
		}
		return w.Close(), next(t, read)
	}
	if sent, received := transfer(payload, false); sent != nil || received != nil {
		t.Errorf("whole: sender %v, receiver %v", sent, received)
	}
	if sent, _ := transfer(payload[1:], false); sent == nil || !strings.Contains(sent.Error(), "wrong payload") {
		t.Errorf("refused: sender %v", sent)
	}
	if sent, received := transfer(payload, true); !errors.Is(sent, context.Canceled) || !errors.Is(received, io.ErrUnexpectedEOF) {
		t.Errorf("given up: sender %v, receiver %v", sent, received)
	}
}

func TestCallerNamesTheDialler(t *testing.T) {
	relay, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer relay.Close()
	start(t, Config{ID: 77}).SetPeer(2, relay.Addr().String())
	conn, err := relay.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	head := make([]byte, helloSize)
	if _, err := io.ReadFull(conn, head); err != nil {
		t.Fatal(err)
	}
	if _, ok := Caller(head[:5]); ok {
		t.Error("named a caller from five bytes")
	}
	if id, ok := Caller(head); id != 77 || !ok {
		t.Errorf("got %d, %v", id, ok)
	}
}

func BenchmarkRoundTrip(b *testing.B) {
	got := make(chan struct{}, 1)
	near := start(b, Config{ID: 1, Receive: func(uint64, [][]byte) { got <- struct{}{} }})
	var far testNode
	far = start(b, Config{ID: 2, Receive: func(from uint64, frames [][]byte) { far.Send(from, frames[0]) }})
	near.SetPeer(2, far.Addr())
	frame := make([]byte, 64)
	b.ReportAllocs()
	for b.Loop() {
		near.Send(2, frame)
		<-got
	}
}

func TestFramesGoOnArrivingInOrderWhileAfterReceiveBlocks(t *testing.T) {
	release, returned := make(chan struct{}), atomic.Int64{}
	a, b := start(t, Config{ID: 1}), start(t, Config{ID: 2, AfterReceive: func() { <-release; returned.Add(1) }})
	a.SetPeer(2, b.Addr())
	expect := func(i byte) {
		t.Helper()
		if got := next(t, b.frames); got[0] != i {
			t.Errorf("frame %d came in place of %d", got[0], i)
		}
	}
	const blocked = 3
	for i := range byte(blocked) {
		a.Send(2, []byte{i})
		expect(i)
	}
	close(release) // the goroutines that were replaced must not read again
	for i := range byte(200) {
		a.Send(2, []byte{i})
		expect(i)
	}
	if b.Close(); returned.Load() != blocked+200 {
		t.Errorf("%d calls had returned at Close", returned.Load())
	}
}
