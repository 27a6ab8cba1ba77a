package bft

import (
	"bytes"
	"crypto/ed25519"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

// Marker is one audit, as the log orders it. All replicas must take every field from the log entry, never from
// their own view of the cluster: statements on different markers cannot be compared.
type Marker struct {
	Index uint64
	// Part says which range of the state is digested, from 0, of the Parts that make a sweep.
	Part, Parts uint32
	Voters      []uint64
}

// normal returns the marker in the canonical form that is signed. A Parts of 0 becomes 1.
func (m Marker) normal() Marker {
	m.Parts = max(m.Parts, 1)
	m.Voters = slices.Compact(slices.Sorted(slices.Values(m.Voters)))
	return m
}

func (m Marker) equal(o Marker) bool {
	return m.Index == o.Index && m.Part == o.Part && m.Parts == o.Parts && slices.Equal(m.Voters, o.Voters)
}

// Claim is what a replica says of its state at a marker.
type Claim struct {
	Marker
	Digest [32]byte
	// Unattested says that its state came from a snapshot, and that no sweep has matched since. Such a replica
	// neither votes nor is convicted of diverging.
	Unattested bool
	// Recovered says that it has been rolled back after a conviction. If it diverges again, it is to be replaced.
	Recovered bool
}

// Statement is a signed Claim. Only a [Signer] or a [Keyring] makes one, so its signature is valid.
type Statement struct {
	claim            Claim
	run, node, epoch uint64
	signed           []byte
}

// Node is the replica that signed.
func (s Statement) Node() uint64 { return s.node }

// Claim is what it signed.
func (s Statement) Claim() Claim {
	c := s.claim
	c.Voters = slices.Clone(c.Voters)
	return c
}

// Bytes is the statement for [Keyring.Open].
func (s Statement) Bytes() []byte { return slices.Clone(s.signed) }

// String is the statement as a line of a proof.
func (s Statement) String() string { return base64.StdEncoding.EncodeToString(s.signed) }

func (s Statement) body() []byte { return s.signed[:len(s.signed)-ed25519.SignatureSize] }

// contradicts says whether no honest replica can have signed both. It ignores signatures, as one body can have several.
func (s Statement) contradicts(o Statement) bool {
	return s.node == o.node && s.epoch == o.epoch && s.claim.Index == o.claim.Index && !bytes.Equal(s.body(), o.body())
}

// head begins an encoded statement. The voters and the signature follow.
type head struct {
	Magic                   [4]byte
	Version                 uint8
	Unattested, Recovered   bool
	Run, Node, Epoch, Index uint64
	Part, Parts             uint32
	Digest                  [32]byte
}

const statementVersion = 1

var statementMagic = [4]byte{'r', 'b', 'f', 't'}

func (s Statement) sign(key ed25519.PrivateKey) Statement {
	c := s.claim
	h := head{statementMagic, statementVersion, c.Unattested, c.Recovered, s.run, s.node, s.epoch, c.Index, c.Part, c.Parts, c.Digest}
	body, _ := binary.Append(nil, binary.BigEndian, h) // fails only for a type of no fixed size
	for _, voter := range c.Voters {
		body = binary.BigEndian.AppendUint64(body, voter)
	}
	s.signed = append(body, ed25519.Sign(key, body)...)
	return s
}

// Keyring is what it takes to check the statements of one run. Keep it with the proofs, to verify them later.
type Keyring struct {
	Run  uint64                       `json:"run,string"`
	Keys map[uint64]ed25519.PublicKey `json:"keys"`
}

// Group returns the keyring of one Raft group, counted from 0. A statement of one group is not valid in another, where
// the same index means another state. That of group 0 is the run's own.
func (k Keyring) Group(group int) Keyring { return Keyring{Run: k.Run + uint64(group), Keys: k.Keys} }

// Open checks a statement that came from anywhere. A failure is no evidence against any node, not even the one
// that sent it. Open keeps none of the bytes.
func (k Keyring) Open(signed []byte) (Statement, error) {
	var h head
	size, bodySize := binary.Size(h), len(signed)-ed25519.SignatureSize
	if bodySize < size || (bodySize-size)%8 != 0 {
		return Statement{}, errors.New("the statement is cut off")
	}
	if _, err := binary.Decode(signed, binary.BigEndian, &h); err != nil || h.Magic != statementMagic || h.Version != statementVersion {
		return Statement{}, fmt.Errorf("not a statement of version %d", statementVersion)
	}
	key := k.Keys[h.Node]
	switch {
	case h.Run != k.Run:
		return Statement{}, errors.New("the statement is from another run")
	case len(key) != ed25519.PublicKeySize:
		return Statement{}, fmt.Errorf("there is no key for node %d", h.Node)
	case !ed25519.Verify(key, signed[:bodySize], signed[bodySize:]):
		return Statement{}, fmt.Errorf("the statement was not signed by node %d", h.Node)
	}
	marker := Marker{Index: h.Index, Part: h.Part, Parts: h.Parts}
	for voter := range slices.Chunk(signed[size:bodySize], 8) {
		marker.Voters = append(marker.Voters, binary.BigEndian.Uint64(voter))
	}
	claim := Claim{marker.normal(), h.Digest, h.Unattested, h.Recovered}
	return Statement{claim, h.Run, h.Node, h.Epoch, slices.Clone(signed)}, nil
}
