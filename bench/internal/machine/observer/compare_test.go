package observer

import (
	"context"
	"maps"
	"testing"

	"github.com/raftbench/raftbench/backends"
)

type store struct {
	revision uint64
	records  map[string]backends.Record
}

type stores struct {
	backends.Product
	of map[backends.NodeID]*store
}

func (s stores) Contents(_ context.Context, _ backends.Cluster, server backends.Server, visit func(backends.Record)) (uint64, error) {
	for key, r := range s.of[server.ID].records {
		r.Key = []byte(key)
		visit(r)
	}
	return s.of[server.ID].revision, nil
}

func TestCompareNamesTheKeyAndTheMember(t *testing.T) {
	good := map[string]backends.Record{"a": {Value: []byte("1"), Revision: 1}, "b": {Value: []byte("2"), Revision: 2}}
	for want, damage := range map[string]func(*store){
		"": func(*store) {},
		`key "b" is missing on node 3, and node 2 has it at revision 2`:                 func(s *store) { delete(s.records, "b") },
		`key "a" is missing on node 3, and node 2 has it at revision 1 (2 keys differ)`: func(s *store) { clear(s.records) },
		`key "c" is missing on node 2, and node 3 has it at revision 2`:                 func(s *store) { s.records["c"] = good["b"] },
		`key "a" has revision 2 on node 3, and 1 on node 2`:                             func(s *store) { s.records["a"] = good["b"] },
		`key "a" has different values on node 3 and node 2, both at revision 1`:         func(s *store) { s.records["a"] = backends.Record{Revision: 1} },
		`node 3 is at revision 3, and the leader, node 2, at 2`:                         func(s *store) { s.revision++ },
	} {
		p, c := stores{of: map[backends.NodeID]*store{}}, backends.Cluster{}
		for id := backends.NodeID(1); id <= 3; id++ {
			p.of[id] = &store{2, maps.Clone(good)}
			c.Servers, c.Members = append(c.Servers, backends.Server{ID: id}), append(c.Members, backends.Member{ID: id})
		}
		damage(p.of[3])
		if got, err := Compare(t.Context(), p, c, 2); err != nil || got.Difference != want || (got.Digest == "") == (want == "") {
			t.Errorf("got %+v, %v; want %q", got, err, want)
		}
	}
}
