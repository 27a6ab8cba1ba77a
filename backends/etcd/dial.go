package etcd

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
)

const (
	// answerTimeout bounds each call that prepares or ends a trial.
	answerTimeout  = 5 * time.Second
	connectTimeout = 30 * time.Second // for all of a generator's connections
	redialDelay    = 100 * time.Millisecond
)

// anonymous returns the settings without the login and the client's certificate, for an address that the user did
// not name.
func (s *settings) anonymous() *settings {
	stripped := *s
	stripped.user, stripped.password = "", ""
	if stripped.tls = s.tls.Clone(); s.tls != nil {
		stripped.tls.GetClientCertificate = nil
	}
	return &stripped
}

// identified reports whether the cluster may know who is calling, and so check permissions.
func (s *settings) identified() bool {
	return s.user != "" || s.tls != nil && s.tls.GetClientCertificate != nil
}

// dial returns a client that has logged in, and sends to the endpoints in turn.
func (s *settings) dial(endpoints ...string) (*clientv3.Client, error) {
	return s.dialWith(nil, endpoints...)
}

func (s *settings) dialWith(options []grpc.DialOption, endpoints ...string) (*clientv3.Client, error) {
	client, err := clientv3.New(clientv3.Config{
		Endpoints: endpoints, TLS: s.tls, Username: s.user, Password: s.password,
		DialTimeout: answerTimeout, Logger: zap.NewNop(),
		// A member that vanishes without closing its connections is then left out. The server allows a ping in 5 s.
		DialKeepAliveTime: 10 * time.Second, DialKeepAliveTimeout: 2 * time.Second,
		DialOptions: append(options,
			grpc.WithNoProxy(), // HTTPS_PROXY would get the login, and be timed with the load
			// The limit that counts is the server's.
			grpc.WithDefaultCallOptions(grpc.MaxCallSendMsgSize(math.MaxInt32), grpc.MaxCallRecvMsgSize(math.MaxInt32)),
			// gRPC would wait a second and more before it dials again, which would count as the cluster's downtime.
			grpc.WithConnectParams(grpc.ConnectParams{
				Backoff:           backoff.Config{BaseDelay: redialDelay, Multiplier: 1, Jitter: 0.2, MaxDelay: redialDelay},
				MinConnectTimeout: 20 * time.Second, // gRPC's default
			}),
		),
		MaxCallSendMsgSize: 1 << 30,
	})
	if err != nil {
		return nil, fmt.Errorf("log in at %s: %w", strings.Join(endpoints, ","), explain(err))
	}
	return client, nil
}

// probe returns why an endpoint cannot be talked to. The client would retry until its deadline, and report only that.
func (s *settings) probe(ctx context.Context, endpoint string) error {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", endpoint)
	if err != nil {
		return fmt.Errorf("endpoint %s cannot be reached: %w", endpoint, err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	var peer io.ReadWriter = conn
	hint := "if it expects TLS, give --cacert or an https:// endpoint"
	if s.tls != nil {
		config := s.tls.Clone()
		config.ServerName, _, _ = net.SplitHostPort(endpoint)
		config.NextProtos = []string{"h2"}
		secure := tls.Client(conn, config)
		if err := secure.HandshakeContext(ctx); err != nil {
			return fmt.Errorf("TLS with endpoint %s failed (check --cacert, --cert and --key, and that it serves TLS): %w", endpoint, err)
		}
		peer, hint = secure, "if it wants a client certificate, check --cert and --key"
	}
	if err := greet(peer); err != nil {
		if ctx.Err() != nil {
			return fmt.Errorf("endpoint %s does not answer: %w", endpoint, explain(ctx.Err()))
		}
		return fmt.Errorf("endpoint %s refused to talk (%s): %w", endpoint, hint, err)
	}
	return nil
}

// greet opens an HTTP/2 conversation. TLS 1.3 reports a refused client certificate only at this first read.
func greet(conn io.ReadWriter) error {
	const preface, emptySettings, settingsFrame = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "\x00\x00\x00\x04\x00\x00\x00\x00\x00", 4
	_, _ = io.WriteString(conn, preface+emptySettings) // the read has the better error
	var frame [len(emptySettings)]byte
	if _, err := io.ReadFull(conn, frame[:]); err != nil {
		return err
	}
	if frame[3] != settingsFrame {
		return errors.New("it does not speak gRPC")
	}
	return nil
}
