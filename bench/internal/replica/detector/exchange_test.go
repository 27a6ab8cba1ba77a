package detector

import (
	"bytes"
	"crypto/ed25519"
	"testing"
	"time"

	"github.com/raftbench/raftbench/bft"
)

func keyOf(node uint64) ed25519.PrivateKey {
	return ed25519.NewKeyFromSeed(bytes.Repeat([]byte{byte(node)}, ed25519.SeedSize))
}

var ids = []uint64{1, 2, 3}

func newRing() bft.Keyring {
	ring := bft.Keyring{Run: 7, Keys: map[uint64]ed25519.PublicKey{}}
	for _, id := range ids {
		ring.Keys[id] = keyOf(id).Public().(ed25519.PublicKey)
	}
	return ring
}

// listener is node 1's exchange, with a time limit of one second.
type listener struct {
	exchange
	start   time.Time
	relayed int
}

func newListener() *listener {
	l := &listener{start: time.Unix(1000, 0)}
	l.exchange = exchange{ring: newRing(), auditor: bft.NewAuditor(bft.Config{Limit: time.Second}), relay: func([]uint64, bft.Statement) { l.relayed++ }}
	return l
}

func claim(index uint64, digest byte) bft.Claim {
	return bft.Claim{Marker: bft.Marker{Index: index, Parts: 1, Voters: ids}, Digest: [32]byte{digest}}
}

func signed(node uint64, c bft.Claim) bft.Statement {
	return bft.NewSigner(7, node, keyOf(node)).Sign(c)
}

func (l *listener) apply(index uint64) {
	c := claim(index, 1)
	l.begin(cycle{marker: marker{c.Marker, ids}, applied: l.start}, signed(1, c), l.start)
}

func (l *listener) verdicts(t *testing.T, want ...bft.Verdict) {
	t.Helper()
	_, out, _ := l.judge(l.start.Add(time.Minute))
	for i, v := range want {
		if got := out.Of(ids[i]).Verdict; got != v {
			t.Errorf("node %d is %q, want %q", ids[i], got, v)
		}
	}
}

func TestForgedReplayedAndCutOffStatementsAreDroppedAndConvictNobody(t *testing.T) {
	l := newListener()
	l.apply(5)
	l.verdicts(t, bft.Inconclusive)
	l.apply(10)
	wrong, otherMarker := signed(3, claim(10, 9)).Bytes(), claim(10, 9)
	otherMarker.Voters = []uint64{3}
	bad := map[string][]byte{
		"forged by node 2":   bft.NewSigner(7, 3, keyOf(2)).Sign(claim(10, 9)).Bytes(),
		"from a stranger":    signed(4, claim(10, 9)).Bytes(),
		"from another run":   bft.NewSigner(8, 3, keyOf(3)).Sign(claim(10, 9)).Bytes(),
		"of an old marker":   signed(3, claim(5, 9)).Bytes(),
		"of another marker":  signed(3, otherMarker).Bytes(),
		"followed by a byte": append(bytes.Clone(wrong), 0),
	}
	for name, statement := range bad {
		if l.receive(statement, l.start) == nil {
			t.Errorf("a statement %s was taken", name)
		}
	}
	for i := range wrong {
		altered := bytes.Clone(wrong)
		altered[i] ^= 1
		if l.receive(wrong[:i], l.start) == nil || l.receive(altered, l.start) == nil {
			t.Errorf("a statement cut off or altered at byte %d was taken", i)
		}
	}
	for _, id := range ids[1:] {
		good := signed(id, claim(10, 1)).Bytes()
		for range 2 {
			if err := l.receive(good, l.start); err != nil {
				t.Error(err)
			}
		}
	}
	if l.verdicts(t, bft.Correct, bft.Correct, bft.Correct); l.relayed != 2 {
		t.Errorf("relayed %d statements, want each sound one once", l.relayed)
	}
}

func TestEarlyStatementsWaitAndOneSignerCannotCrowdOutAnother(t *testing.T) {
	l := newListener()
	_ = l.receive(signed(2, claim(10, 1)).Bytes(), l.start.Add(-time.Hour))
	for i := range uint64(3 * maxEarly) {
		_ = l.receive(signed(3, claim(100+i, 1)).Bytes(), l.start)
	}
	if len(l.early) != 1+maxEarly {
		t.Errorf("%d statements are kept", len(l.early))
	}
	l.apply(10)
	l.verdicts(t, bft.Correct, bft.Correct, bft.Absent)
}

func TestARoundWaitsForLateAnswersAndForRelays(t *testing.T) {
	l := newListener()
	at := func(ms time.Duration) time.Time { return l.start.Add(ms * time.Millisecond) }
	stillOpen := func(ms time.Duration) {
		t.Helper()
		if r, _, _ := l.judge(at(ms)); r != nil {
			t.Fatalf("closed at %d ms", ms)
		}
	}
	l.apply(10)
	_ = l.receive(signed(2, claim(10, 1)).Bytes(), at(1))
	stillOpen(1400)
	_ = l.receive(signed(3, claim(10, 1)).Bytes(), at(1400))
	l.verdicts(t, bft.Correct, bft.Correct, bft.Late)

	l.apply(20)
	liar := bft.NewSigner(7, 3, keyOf(3))
	truth := liar.Sign(claim(20, 1))
	_ = l.receive(truth.Bytes(), at(1))
	_ = l.receive(signed(2, claim(20, 1)).Bytes(), at(1))
	stillOpen(400)
	_ = l.receive(liar.Contradict(truth, [32]byte{2}).Bytes(), at(400))
	l.verdicts(t, bft.Correct, bft.Correct, bft.Equivocated)
}

func TestMalformedMarkersAreRefused(t *testing.T) {
	if m, err := decodeMarker(9, []byte{1, 2, 3, 1, 7, 8}); err != nil || m.Part != 2 || len(m.Voters) != 1 || len(m.members) != 2 {
		t.Errorf("%+v, %v", m, err)
	}
	for _, value := range [][]byte{{}, {2, 0, 1, 1, 7}, {1, 1, 1, 1, 7}, {1, 0, 1, 0, 7}, {1, 0, 1, 2, 7}, {1, 0, 1, 1, 0x80}} {
		if _, err := decodeMarker(9, value); err == nil {
			t.Errorf("%v was taken", value)
		}
	}
}
