package custom_test

import (
	"fmt"
	"log"
	"os"
	"sync"

	"github.com/raftbench/raftbench/custom"
)

// shard is a notebook that tells when it has applied a command.
type shard struct {
	notebook
	applied *sync.WaitGroup
}

func (s *shard) Apply(entries []custom.Entry) {
	s.notebook.Apply(entries)
	s.applied.Add(-len(entries))
}

// One host with three groups. For a cluster, open a host on each server, and give each group the same Members on all.
func ExampleOpenHost() {
	dir, err := os.MkdirTemp("", "raft")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	var elected, applied sync.WaitGroup
	shards := make([]shard, 3)
	groups := make([]custom.GroupConfig, len(shards))
	for i := range shards {
		shards[i].applied = &applied
		elected.Add(1)
		groups[i] = custom.GroupConfig{
			Number: i, Machine: &shards[i], Members: []custom.Member{{ID: 1, Address: "127.0.0.1:0"}},
			LeaderChanged: func(leader, _ uint64) {
				if leader == 1 {
					elected.Done()
				}
			},
		}
	}
	host, err := custom.OpenHost(custom.Config{ID: 1, Dir: dir, Listen: "127.0.0.1:0"}, groups...)
	if err != nil {
		log.Fatal(err)
	}
	defer host.Close()
	elected.Wait()

	// Each group is a Node.
	applied.Add(3)
	if _, err := host.Group(0).Propose([]byte("apple")); err != nil {
		log.Fatal(err)
	}
	// Commands for several groups can also go in one call, and so share a sync.
	proposals := []custom.Proposal{{Group: 1, Commands: [][]byte{[]byte("mango")}}, {Group: 2, Commands: [][]byte{[]byte("plum")}}}
	host.Propose(proposals)
	for _, p := range proposals {
		if p.Err != nil {
			log.Fatal(p.Err)
		}
	}
	applied.Wait()

	for i := range shards {
		fmt.Println(i, string(shards[i].text))
	}
	// Output:
	// 0 apple
	// 1 mango
	// 2 plum
}
