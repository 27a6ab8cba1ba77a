package transport

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/raftbench/raftbench/internal/authority/authoritytest"
)

func TestFramesAndStreamsCrossTLS(t *testing.T) {
	config, streamed := authoritytest.Config(t), make(chan []byte, 1)
	a := start(t, Config{ID: 1, TLS: config})
	b := start(t, Config{ID: 2, TLS: config, Stream: func(_ uint64, r io.Reader) error {
		data, err := io.ReadAll(r)
		streamed <- data
		return err
	}})
	a.SetPeer(2, b.Addr())
	sizes := []int{5, 0, 16<<10 - headerSize, 16 << 10, 48<<10 + 1, readSize, 3, 5 << 20, 100}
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
	w, err := a.OpenStream(t.Context(), 2)
	if err != nil {
		t.Fatal(err)
	}
	data := randomBytes(9, 3*chunkSize+7)
	_, err = w.Write(data)
	if err = errors.Join(err, w.Close()); err != nil || !bytes.Equal(next(t, streamed), data) {
		t.Fatalf("the stream differs (%v)", err)
	}
}

func TestAFullQueueDropsWholeFramesAndLeavesTLSIntact(t *testing.T) {
	config, resume, got := authoritytest.Config(t), make(chan struct{}), make(chan int, 1<<12)
	a := start(t, Config{ID: 1, TLS: config})
	b := start(t, Config{ID: 2, TLS: config, Receive: func(_ uint64, frames [][]byte) {
		for _, f := range frames {
			got <- len(f)
		}
		<-resume
	}})
	a.SetPeer(2, b.Addr())
	a.Send(2, []byte("up"))
	next(t, got)
	taken := 0
	for frame := make([]byte, 1<<20); a.Send(2, frame); { // would never end if Send blocked
		taken++
	}
	close(resume)
	for range taken {
		next(t, got)
	}
	// The queue counts as full until its last write has returned, which can be after the frames have arrived.
	if sendUntil(t, a, 2, got) != len("again") || len(a.unreachable) > 0 {
		t.Error("the connection did not outlast the dropped frame")
	}
}

func TestOnlyCallersOfTheSameAuthorityAreHeard(t *testing.T) {
	config := authoritytest.Config(t)
	b := start(t, Config{ID: 2, TLS: config})
	silent, err := net.Dial("tcp", b.Addr())
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	otherTrial := authoritytest.Config(t)
	otherTrial.RootCAs = config.RootCAs
	for name, stranger := range map[string]*tls.Config{"no TLS": nil, "no certificate": {RootCAs: config.RootCAs}, "another trial": otherTrial} {
		s := start(t, Config{ID: 3, TLS: stranger})
		s.SetPeer(2, b.Addr())
		sendUntil(t, s, 2, s.unreachable)
		if s.Close(); len(b.frames) > 0 || b.peer(3) != nil {
			t.Fatalf("a caller with %s was heard", name)
		}
	}
	a := start(t, Config{ID: 1, TLS: config})
	a.SetPeer(2, b.Addr())
	sendUntil(t, a, 2, b.frames)
}

func TestAWrongCertificateIsLoggedOnce(t *testing.T) {
	logged := make(lineWriter, 100)
	b := start(t, Config{ID: 2, TLS: authoritytest.Config(t), Log: slog.New(slog.NewTextHandler(logged, nil))})
	a := start(t, Config{ID: 1, TLS: authoritytest.Config(t)})
	a.SetPeer(2, b.Addr())
	for range 3 {
		sendUntil(t, a, 2, a.unreachable)
	}
	if line := next(t, logged); !strings.Contains(line, "WARN") || !strings.Contains(line, "TLS handshake") {
		t.Errorf("got %q", line)
	}
	if b.Close(); len(logged) > 0 {
		t.Errorf("it was followed by %q", <-logged)
	}
}

type lineWriter chan string

func (w lineWriter) Write(line []byte) (int, error) {
	w <- string(line)
	return len(line), nil
}

func TestNothingIsSentToAListenerOfAnotherAuthority(t *testing.T) {
	impostor := authoritytest.Config(t)
	impostor.ClientAuth = tls.NoClientCert
	a, b := start(t, Config{ID: 1, TLS: authoritytest.Config(t)}), start(t, Config{ID: 2, TLS: impostor})
	a.SetPeer(2, b.Addr())
	if sendUntil(t, a, 2, a.unreachable); len(b.frames) > 0 {
		t.Error("a frame reached it")
	}
}

type countingConn struct {
	*net.TCPConn
	written *atomic.Int64
}

func (c countingConn) Write(b []byte) (int, error) {
	c.written.Add(int64(len(b)))
	return c.TCPConn.Write(b)
}

func TestUsesTheCallersListenerAndDialer(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var written atomic.Int64
	b := start(t, Config{ID: 2, Listen: "unused", Listener: listener})
	a := start(t, Config{ID: 1, Dial: func(_ context.Context, address string) (net.Conn, error) {
		if address != "second" {
			t.Errorf("dialled %q", address)
		}
		conn, err := net.Dial("tcp", listener.Addr().String())
		if err != nil {
			return nil, err
		}
		return countingConn{conn.(*net.TCPConn), &written}, nil
	}})
	a.SetPeer(2, "second")
	a.Send(2, make([]byte, 1000))
	if next(t, b.frames); written.Load() < 1000 {
		t.Errorf("only %d bytes went through the connection's Write", written.Load())
	}
}
