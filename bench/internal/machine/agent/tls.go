package agent

import (
	"crypto/tls"

	"github.com/raftbench/raftbench/backends"
)

// CertificateName is the name that every agent's certificate must have. The certificate is made before the agent
// has chosen its address, so it cannot name that.
const CertificateName = "agent.raftbench.invalid"

// tlsConfig returns nil for no credentials.
func tlsConfig(credentials *backends.Credentials) (*tls.Config, error) {
	if credentials == nil {
		return nil, nil
	}
	config, err := credentials.TLSConfig()
	if err == nil {
		config.ServerName = CertificateName
	}
	return config, err
}
