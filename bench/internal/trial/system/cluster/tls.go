package cluster

import (
	"context"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/internal/authority"
)

// issuer makes the credentials of a trial with TLS. The authority's key stays in this process.
type issuer struct {
	authority *authority.Authority
	addresses []string // one on each of the nodes' hosts
	clients   *backends.Credentials
}

func (c *Cluster) startTLS(ctx context.Context) (err error) {
	if !c.Trial.TLS {
		return nil
	}
	for _, h := range c.distinctHosts() {
		reserved, err := h.Reserve(ctx, 1) // only its host is wanted
		if err == nil {
			err = h.Release(ctx, reserved)
		}
		if err != nil {
			return err
		}
		c.issuer.addresses = append(c.issuer.addresses, reserved...)
	}
	if c.issuer.authority, err = authority.New(); err == nil {
		c.issuer.clients, err = c.issuer.authority.Issue()
	}
	return err
}

// forNode returns nil in a trial without TLS. The certificate names every node's host, not just the node's own: etcd
// checks a caller's certificate against the address that it calls from, which behind a relay is the relay's.
func (i issuer) forNode() (*backends.Credentials, error) {
	if i.authority == nil {
		return nil, nil
	}
	return i.authority.Issue(i.addresses...)
}

// ClientTLS returns the credentials of the processes that only dial, or nil in a trial without TLS.
func (c *Cluster) ClientTLS() *backends.Credentials { return c.issuer.clients }
