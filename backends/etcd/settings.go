package etcd

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"unicode"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/internal/textfile"
)

// settings are the options, checked.
type settings struct {
	endpoints           []string    // host:port
	tls                 *tls.Config // nil for plain connections
	user, password      string
	prefix              string
	quota, budget       int64
	compact, defragment bool
}

func parseSettings(o backends.Options) (*settings, error) {
	s := &settings{
		user: o[optUser], password: o[optPassword], prefix: o[optPrefix], quota: int64(o.Int(optQuota)),
		compact: o.Bool(optCompact), defragment: o.Bool(optDefragment), budget: int64(o.Int(optBudget)),
	}
	if s.password == "" {
		s.user, s.password, _ = strings.Cut(s.user, ":")
	}
	switch {
	case (s.user == "") != (s.password == ""):
		return nil, errors.New("a login needs a name and a password: give --user NAME:PASSWORD, or --user and --password")
	case s.prefix == "":
		return nil, errors.New("--etcd-prefix is empty, and would cover every key of the cluster")
	}
	schemes, err := s.parseEndpoints(o[optEndpoints])
	if err != nil {
		return nil, err
	}
	if !schemes["https"] && o[optCACert]+o[optCert]+o[optKey] == "" && !o.Bool(optSkipVerify) {
		return s, nil
	}
	if schemes["http"] {
		return nil, errors.New("--endpoints has an http:// address beside an https:// one or a TLS flag: use TLS for all or for none")
	}
	s.tls, err = loadTLS(o)
	return s, err
}

// parseEndpoints returns the schemes that it met.
func (s *settings) parseEndpoints(list string) (map[string]bool, error) {
	if strings.Contains(list, "@") { // not quoted, as it may hold a password
		return nil, errors.New("--endpoints takes no login: use --user")
	}
	schemes := map[string]bool{}
	for _, text := range strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ';' || unicode.IsSpace(r) }) {
		scheme, address, ok := splitEndpoint(text)
		if !ok {
			return nil, fmt.Errorf("endpoint %q is not HOST:PORT, http://HOST:PORT or https://HOST:PORT", text)
		}
		if schemes[scheme] = true; !slices.Contains(s.endpoints, address) {
			s.endpoints = append(s.endpoints, address)
		}
	}
	if len(s.endpoints) == 0 {
		return nil, errors.New("--endpoints names no address: give a list of HOST:PORT")
	}
	return schemes, nil
}

func splitEndpoint(text string) (scheme, address string, ok bool) {
	scheme, address, found := strings.Cut(strings.TrimSuffix(text, "/"), "://")
	if !found {
		scheme, address = "", scheme
	}
	scheme = strings.ToLower(scheme)
	host, port, err := net.SplitHostPort(address)
	ok = err == nil && host != "" && port != "" && strings.Trim(port, "0123456789") == ""
	return scheme, address, ok && slices.Contains([]string{"", "http", "https"}, scheme)
}

func loadTLS(o backends.Options) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: o.Bool(optSkipVerify)}
	if path := o[optCACert]; path != "" {
		pem, err := textfile.Read(path, textfile.Limit)
		if err != nil {
			return nil, fmt.Errorf("read --cacert: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("--cacert %s holds no certificate in PEM form", path)
		}
	}
	if (o[optCert] == "") != (o[optKey] == "") {
		return nil, errors.New("--cert and --key go together")
	}
	if o[optCert] != "" {
		pair, err := loadKeyPair(o[optCert], o[optKey])
		if err != nil {
			return nil, fmt.Errorf("read --cert %s and --key %s: %w", o[optCert], o[optKey], err)
		}
		// Sent even if the server's authority did not sign it, so that the server can say what is wrong with it.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	}
	return config, nil
}

func loadKeyPair(certPath, keyPath string) (tls.Certificate, error) {
	cert, certErr := textfile.Read(certPath, textfile.Limit)
	key, keyErr := textfile.Read(keyPath, textfile.Limit)
	if err := errors.Join(certErr, keyErr); err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(cert, key)
}
