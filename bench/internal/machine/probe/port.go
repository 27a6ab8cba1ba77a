package probe

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"time"
)

// Listen opens a free port of host, with TLS unless config is nil.
func Listen(host string, config *tls.Config) (net.Listener, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
	if err != nil {
		return nil, fmt.Errorf("opening a port: %w", err)
	}
	if config != nil {
		listener = tls.NewListener(listener, config)
	}
	return listener, nil
}

// Dial connects to a port that Listen opened. The timeout includes the TLS handshake.
func Dial(ctx context.Context, address string, config *tls.Config, timeout time.Duration) (net.Conn, error) {
	dialer := &net.Dialer{Timeout: timeout}
	if config == nil {
		return dialer.DialContext(ctx, "tcp", address)
	}
	return (&tls.Dialer{NetDialer: dialer, Config: config}).DialContext(ctx, "tcp", address)
}
