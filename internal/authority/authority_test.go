package authority

import (
	"crypto/x509"
	"testing"
	"time"
)

func TestACertificateHoldsForItsAddressesAndItsOwnTrial(t *testing.T) {
	issue := func() (*x509.Certificate, *x509.CertPool) {
		a, err := New()
		if err != nil {
			t.Fatal(err)
		}
		credentials, err := a.Issue("10.0.0.1:7000", "10.0.0.1", "[fd00::1]:7000", "fd00::2", "node-1.example:1", "")
		if err != nil {
			t.Fatal(err)
		}
		config, err := credentials.TLSConfig()
		if err != nil {
			t.Fatal(err)
		}
		return config.Certificates[0].Leaf, config.RootCAs
	}
	leaf, own := issue()
	_, other := issue()
	const year = 365 * 24 * time.Hour
	for _, c := range []struct {
		host  string
		roots *x509.CertPool
		skew  time.Duration
		holds bool
	}{
		{"10.0.0.1", own, 0, true}, {"fd00::1", own, -year, true}, {"fd00::2", own, year, true}, {"node-1.example", own, 0, true},
		{"10.0.0.2", own, 0, false}, {"10.0.0.1", other, 0, false},
	} {
		for _, usage := range []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth} {
			_, err := leaf.Verify(x509.VerifyOptions{DNSName: c.host, Roots: c.roots, CurrentTime: time.Now().Add(c.skew), KeyUsages: []x509.ExtKeyUsage{usage}})
			if (err == nil) != c.holds {
				t.Errorf("%s with a skew of %v: %v; want it to hold: %v", c.host, c.skew, err, c.holds)
			}
		}
	}
}
