package bft

import (
	"cmp"
	"math"
	"net/netip"
	"slices"
)

// The article's parameters, which are the defaults of both policies.
const (
	defaultFactor      = 0.03
	defaultSystemLevel = 0.8
	defaultMin         = 0.940
	defaultMax         = 1.180
)

// slack keeps floating-point error from deciding a comparison or a rounding that is exact in decimals.
const slack = 1e-9

// plurality returns the most common value, the first of them in a tie, and its count.
func plurality[T comparable](values []T) (winner T, votes int) {
	for i, candidate := range values {
		n := 0
		for _, v := range values[i:] {
			if v == candidate {
				n++
			}
		}
		if n > votes {
			winner, votes = candidate, n
		}
	}
	return winner, votes
}

func isMajority(votes, of int) bool { return 2*votes > of }

// rescore is the reliability stage. The exact score is compared with the lower bound, and the rounded one is stored.
func rescore(score, factor float64, good bool) (exact, rounded float64) {
	if !good {
		factor = -factor
	}
	exact = score * (1 + factor)
	return exact, round(exact)
}

func round(score float64) float64 { return math.Round(score*1000+slack) / 1000 }

func below(score, bound float64) bool { return score < bound-slack }

// candidate is a node that was correct and timely, and is not below the lower bound.
type candidate struct {
	node    uint64
	score   float64
	address netip.Addr
}

// selectNode is the selection stage: the highest score, then the lowest address, then the lowest number.
func selectNode(candidates []candidate) (best candidate, found bool) {
	if len(candidates) == 0 {
		return candidate{}, false
	}
	return slices.MinFunc(candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(b.score, a.score), a.address.Compare(b.address), cmp.Compare(a.node, b.node))
	}), true
}
