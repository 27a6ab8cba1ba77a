package etcd

import (
	"maps"
	"testing"
	"time"
)

func TestReadsGoToTheNearestMembersThatAreUpAndWritesToAll(t *testing.T) {
	a, b, c := &connection{address: "a"}, &connection{address: "b"}, &connection{address: "c"}
	far := map[string]time.Duration{"a": 80, "b": 1, "c": 1}
	for _, test := range []struct {
		up         []*connection
		roundTrips map[string]time.Duration
		reads      map[string]int
	}{
		{[]*connection{a, b, c}, far, map[string]int{"b": 3, "c": 3}},
		{[]*connection{a, c}, far, map[string]int{"c": 6}},
		{[]*connection{a}, far, map[string]int{"a": 6}},
		{[]*connection{a, b, c}, nil, map[string]int{"a": 2, "b": 2, "c": 2}},
	} {
		p := new(pool)
		p.ready.Store(&readySet{conns: test.up, nearest: nearest(test.up, test.roundTrips)})
		sent := map[bool]map[string]int{true: {}, false: {}}
		for i := range 12 {
			conn, _ := p.next(t.Context(), i%2 == 0)
			sent[i%2 == 0][conn.address]++
		}
		if !maps.Equal(sent[true], test.reads) || len(sent[false]) != len(test.up) {
			t.Errorf("reads went to %v, want %v; writes to %v", sent[true], test.reads, sent[false])
		}
	}
}
