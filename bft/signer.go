package bft

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/binary"
)

// Signer signs one replica's claims. It is not safe for concurrent use.
//
// A replica that restarts or recovers applies old markers again, and may honestly come to another digest. So each
// statement names an epoch, and only two of one epoch can contradict each other. A Signer begins a random epoch when
// it is made and whenever it goes back to an index that it may have signed, and so needs nothing on disk. A liar
// gains nothing by changing epochs: a digest that is not the majority's still convicts it.
type Signer struct {
	run, node uint64
	key       ed25519.PrivateKey
	epoch     uint64
	highest   uint64 // index signed in this epoch
	used      bool
}

// NewSigner returns the signer of a node, for the run that a [Keyring] names.
func NewSigner(run, node uint64, key ed25519.PrivateKey) *Signer {
	s := &Signer{run: run, node: node, key: key}
	s.Renew()
	return s
}

// Renew begins an epoch. Call it when the replica's state is replaced, so that auditors start its sweep afresh.
func (s *Signer) Renew() {
	var random [8]byte
	_, _ = rand.Read(random[:]) // it never fails
	s.epoch, s.used = binary.BigEndian.Uint64(random[:]), false
}

// Sign makes the statement that the replica sends to all its peers.
func (s *Signer) Sign(c Claim) Statement {
	if s.used && c.Index <= s.highest {
		s.Renew()
	}
	s.highest, s.used = c.Index, true
	c.Marker = c.normal()
	return Statement{claim: c, run: s.run, node: s.node, epoch: s.epoch}.sign(s.key)
}

// Contradict signs another digest in the place of one of the signer's own statements. It is there to inject the
// fault: whoever sees both can prove that the replica equivocated.
func (s *Signer) Contradict(own Statement, digest [32]byte) Statement {
	own.claim.Digest = digest
	return own.sign(s.key)
}
