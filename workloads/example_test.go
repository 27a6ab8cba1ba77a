package workloads_test

import (
	"fmt"
	"log"

	"github.com/raftbench/raftbench/workloads"
)

// This loads three records of YCSB's workload A, and then draws its first four operations.
func Example() {
	const seed = 1
	w, err := workloads.Open("ycsb-a", "recordcount=3", "insertorder=ordered")
	if err != nil {
		log.Fatal(err)
	}
	for op, err := range w.Load(seed) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(op.Kind, op.Key, op.Size)
	}
	left := 4
	for op, err := range w.Run(seed) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(op.Kind, op.Key, op.Size)
		if left--; left == 0 {
			break
		}
	}
	// Output:
	// insert user0 1000
	// insert user1 1000
	// insert user2 1000
	// update user1 1000
	// read user0 0
	// update user2 1000
	// update user0 1000
}
