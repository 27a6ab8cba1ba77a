package authoritytest

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"testing"
	"time"
)

// Answer is how a port treats callers that are not of its trial.
type Answer string

// The answers of a port that serves no stranger.
const (
	Refused Answer = "asks for a certificate, and refuses"
	HungUp  Answer = "hangs up with nothing said" // as a peer's relay does, but a port without TLS may too
)

const answerTimeout = time.Minute

// CallAsStrangers connects to a port of the test's own trial without TLS, with no certificate, and with another
// trial's. Anything but Refused or HungUp says how one of them fared better. One more caller says nothing, and stays
// until the test ends.
func CallAsStrangers(t testing.TB, address string) Answer {
	t.Helper()
	dial := func() net.Conn {
		conn, err := net.DialTimeout("tcp", address, answerTimeout)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		_ = conn.SetDeadline(time.Now().Add(answerTimeout)) // fails only if closed
		return conn
	}
	defer dial()
	without := callWith(dial, &tls.Certificate{})
	if other := callWith(dial, &Config(t).Certificates[0]); other != without {
		return Answer(fmt.Sprintf("with no certificate it %s; with another trial's it %s", without, other))
	}
	if without == Refused || without == HungUp {
		if reply := callWithoutTLS(dial()); !refusal.Match(reply) {
			return Answer(fmt.Sprintf("answers %.80q without TLS", reply))
		}
	}
	return without
}

// refusal is nothing, a TLS alert, or the error of Go's HTTP server or of NATS.
var refusal = regexp.MustCompile(`^(INFO .*\n)?($|\x15|HTTP/1.0 400 |-ERR )`)

// callWithoutTLS waits only briefly, since dragonboat leaves a connection open and unread once its handshake has failed.
func callWithoutTLS(conn net.Conn) []byte {
	// It may hang up at any point, so errors say nothing.
	_, _ = io.WriteString(conn, "GET /version HTTP/1.0\r\n\r\n")
	_ = conn.SetReadDeadline(time.Now().Add(200 * time.Millisecond))
	reply, _ := io.ReadAll(conn)
	return reply
}

// callWith calls again if the port gave no verdict, since on a busy machine a server's handshake may time out.
func callWith(dial func() net.Conn, certificate *tls.Certificate) (answer Answer) {
	for attempt, final := 0, false; attempt < 3 && !final; attempt++ {
		answer, final = callOnce(dial, certificate)
	}
	return answer
}

func callOnce(dial func() net.Conn, certificate *tls.Certificate) (_ Answer, final bool) {
	asked := false
	config := &tls.Config{
		InsecureSkipVerify:   true, // a stranger does not know the authority
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { asked = true; return certificate, nil },
	}
	conn := tls.Client(dial(), config)
	err := conn.Handshake()
	header, plain := errors.AsType[tls.RecordHeaderError](err)
	if plain && string(header.RecordHeader[:]) == "INFO " { // NATS sends one line before TLS starts
		socket := dial()
		_, _ = bufio.NewReader(socket).ReadString('\n') // an error shows again in the handshake
		conn = tls.Client(socket, config)
		err = conn.Handshake()
		_, plain = errors.AsType[tls.RecordHeaderError](err)
	}
	if err == nil { // in TLS 1.3 the server has not checked the certificate yet
		_, err = conn.Read(make([]byte, 1))
	}
	alert, _ := errors.AsType[*net.OpError](err)
	switch {
	case plain:
		return "answers without TLS", true
	case asked && alert != nil && alert.Op == "remote error":
		return Refused, true
	case asked || conn.ConnectionState().HandshakeComplete || errors.Is(err, os.ErrDeadlineExceeded):
		return Answer(fmt.Sprintf("does not refuse (%v)", err)), err == nil
	}
	return HungUp, false
}
