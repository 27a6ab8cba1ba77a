package node

import (
	"math/rand/v2"
	"testing"
)

func TestTheLogThatIsKeptHoldsAsManyCommandsWhateverThePacksWereLike(t *testing.T) {
	const size = 50
	random := rand.New(rand.NewPCG(1, 2))
	for _, p := range []SnapshotPolicy{{Keep: 3000, KeepBytes: 1 << 30}, {Keep: 1 << 30, KeepBytes: 3000 * size}} {
		var tail logTail
		log := []uint64{3000}
		tail.add(log[0], log[0]*size, &p)
		for range 60 {
			most := []uint64{1, 3, 1000}[random.IntN(3)]
			for range random.IntN(2000) {
				log = append(log, 1+random.Uint64N(most))
				tail.add(log[len(log)-1], log[len(log)-1]*size, &p)
			}
			var want uint64
			for commands := uint64(0); commands < 3000; want++ {
				commands += log[len(log)-1-int(want)]
			}
			if got := tail.keep(&p); got != want || len(tail.spans) > 3002 {
				t.Fatalf("%+v: keeps %d entries, want %d; it remembers %d spans", p, got, want, len(tail.spans))
			}
		}
	}
}
