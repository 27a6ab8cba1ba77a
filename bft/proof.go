package bft

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
)

func proofOf(statements ...Statement) []string {
	proof := make([]string, len(statements))
	for i, s := range statements {
		proof[i] = s.String()
	}
	return proof
}

// Verify checks a [Finding]'s proof, and returns whom it convicts and of what. It needs no other record of the run:
// the accused node, whose statement comes first, has itself signed who the voters were.
func (k Keyring) Verify(proof []string) (node uint64, verdict Verdict, err error) {
	if len(proof) < 2 {
		return 0, "", errors.New("a proof has at least two statements")
	}
	statements := make([]Statement, len(proof))
	for i, line := range proof {
		signed, err := base64.StdEncoding.DecodeString(line)
		if err == nil {
			statements[i], err = k.Open(signed)
		}
		if err != nil {
			return 0, "", fmt.Errorf("statement %d of the proof: %w", i+1, err)
		}
	}
	accused := statements[0]
	if accused.contradicts(statements[1]) {
		return accused.node, Equivocated, nil
	}
	if err := provesDivergence(accused, statements[1:]); err != nil {
		return 0, "", fmt.Errorf("the proof does not convict node %d: %w", accused.node, err)
	}
	return accused.node, Diverged, nil
}

func provesDivergence(accused Statement, majority []Statement) error {
	marker, digest := accused.claim.Marker, majority[0].claim.Digest
	if accused.claim.Unattested || accused.claim.Digest == digest {
		return errors.New("it was unattested, or it agrees with the majority")
	}
	counted := map[uint64]bool{}
	for _, w := range majority {
		if w.claim.equal(marker) && w.claim.Digest == digest && !w.claim.Unattested &&
			w.node != accused.node && slices.Contains(marker.Voters, w.node) {
			counted[w.node] = true
		}
	}
	if !isMajority(len(counted), len(marker.Voters)) {
		return fmt.Errorf("only %d of %d voters signed one other digest for that marker", len(counted), len(marker.Voters))
	}
	return nil
}
