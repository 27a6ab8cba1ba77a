package etcd

import (
	"cmp"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"maps"
	"math/big"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/raftbench/raftbench/backends"
)

const waitTimeout = time.Minute

// cluster is a real etcd on loopback.
type cluster struct {
	endpoints []string
	servers   []*exec.Cmd
	options   backends.Options
	client    *clientv3.Client
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(waitTimeout); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for %s", what)
		}
	}
}

func freeAddresses(t *testing.T, n int) []string {
	var addresses []string
	for range n {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		check(t, err)
		defer l.Close()
		addresses = append(addresses, l.Addr().String())
	}
	return addresses
}

// startCluster starts n members with the flags, and returns once they serve a client with the options.
func startCluster(t *testing.T, n int, options backends.Options, flags ...string) *cluster {
	t.Helper()
	program, err := exec.LookPath(cmp.Or(os.Getenv("RAFTBENCH_ETCD"), "etcd"))
	if err != nil && os.Getenv("RAFTBENCH_ETCD") == "" {
		t.Skip("no etcd server: put one on PATH, or name it in RAFTBENCH_ETCD")
	}
	check(t, err)
	dir, addresses, scheme := t.TempDir(), freeAddresses(t, 2*n), "http://"
	if options[optCACert] != "" {
		scheme = "https://"
	}
	c := &cluster{endpoints: addresses[:n], options: Factory().Defaults()}
	maps.Copy(c.options, options)
	c.options[optEndpoints] = strings.Join(c.endpoints, ",")
	var founders []string
	for i, peer := range addresses[n:] {
		founders = append(founders, fmt.Sprintf("m%d=http://%s", i, peer))
	}
	for i := range n {
		name, client, peer := fmt.Sprint("m", i), scheme+addresses[i], "http://"+addresses[n+i]
		c.start(t, filepath.Join(dir, name+".log"), exec.Command(program, append([]string{
			"--name", name, "--data-dir", filepath.Join(dir, name), "--initial-cluster", strings.Join(founders, ","),
			"--listen-client-urls", client, "--advertise-client-urls", client,
			"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer,
			"--heartbeat-interval", "50", "--election-timeout", "500",
		}, flags...)...))
	}
	s, err := parseSettings(c.options)
	check(t, err)
	for _, endpoint := range c.endpoints {
		eventually(t, "etcd at "+endpoint, func() bool { return s.probe(t.Context(), endpoint) == nil })
	}
	c.client, err = s.dial(c.endpoints...)
	check(t, err)
	t.Cleanup(func() { c.client.Close() })
	c.count(t, "any")
	return c
}

func (c *cluster) start(t *testing.T, logPath string, server *exec.Cmd) {
	log, err := os.Create(logPath)
	check(t, err)
	defer log.Close()
	// A bare environment, as etcd takes settings from it. Before 3.5 it starts on arm64 only when told to.
	server.Stdout, server.Stderr, server.Env = log, log, []string{"ETCD_UNSUPPORTED_ARCH=arm64"}
	check(t, server.Start())
	c.servers = append(c.servers, server)
	t.Cleanup(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
		if text, _ := os.ReadFile(logPath); t.Failed() {
			t.Logf("%s ends:\n%s", filepath.Base(logPath), text[max(0, len(text)-600):])
		}
	})
}

// with returns the cluster's options with some changed.
func (c *cluster) with(changes backends.Options) backends.Options {
	options := maps.Clone(c.options)
	maps.Copy(options, changes)
	return options
}

func (c *cluster) read(t *testing.T, key string, opts ...clientv3.OpOption) (resp *clientv3.GetResponse) {
	t.Helper()
	eventually(t, "an answer from etcd", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), answerTimeout)
		defer cancel()
		var err error
		resp, err = c.client.Get(ctx, key, opts...)
		return err == nil
	})
	return resp
}

func (c *cluster) count(t *testing.T, prefix string) int64 {
	t.Helper()
	return c.read(t, prefix, clientv3.WithPrefix(), clientv3.WithCountOnly()).Count
}

func (c *cluster) put(t *testing.T, key, value string) int64 {
	t.Helper()
	resp, err := c.client.Put(t.Context(), key, value)
	check(t, err)
	return resp.Header.Revision
}

func (c *cluster) leader(t *testing.T) (leader *os.Process) {
	t.Helper()
	eventually(t, "a leader", func() bool {
		for i, endpoint := range c.endpoints {
			if s, err := c.client.Status(t.Context(), endpoint); err == nil && s.Leader == s.Header.MemberId {
				leader = c.servers[i].Process
			}
		}
		return leader != nil
	})
	return leader
}

// addUser turns logins on, with a user who may use the default prefix and nothing else.
func (c *cluster) addUser(t *testing.T, name, password string) {
	must := func(_ any, err error) { t.Helper(); check(t, err) }
	ctx, prefix := t.Context(), c.options[optPrefix]
	for user, password := range map[string]string{"root": rand.Text(), name: password} {
		must(c.client.UserAdd(ctx, user, password))
		must(c.client.RoleAdd(ctx, user))
		must(c.client.UserGrantRole(ctx, user, user))
	}
	must(c.client.RoleGrantPermission(ctx, name, prefix, clientv3.GetPrefixRangeEnd(prefix), clientv3.PermissionType(clientv3.PermReadWrite)))
	must(c.client.AuthEnable(ctx))
}

// selfSigned writes a certificate for 127.0.0.1 that serves as authority, server and client.
func selfSigned(t *testing.T) (certFile, keyFile string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{Organization: []string{rand.Text()}},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IsCA: true, BasicConstraintsValid: true, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	check(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	check(t, err)
	certFile, keyFile = filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	check(t, os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), 0o600))
	check(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600))
	return certFile, keyFile
}
