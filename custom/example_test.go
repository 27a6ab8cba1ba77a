package custom_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"time"

	"github.com/raftbench/raftbench/custom"
)

// notebook is a state machine that joins its commands into one text.
type notebook struct{ text []byte }

func (n *notebook) Apply(entries []custom.Entry) {
	for _, e := range entries {
		n.text = append(n.text, e.Data...)
	}
}

// Freeze need not copy, because the text is only ever appended to.
func (n *notebook) Freeze() custom.View { return page{bytes.NewReader(n.text)} }

func (n *notebook) Restore(r io.Reader) (err error) {
	n.text, err = io.ReadAll(r)
	return err
}

type page struct{ *bytes.Reader }

func (page) Release() {}

// A cluster of one. For more, give each server the same list of Members.
func Example() {
	dir, err := os.MkdirTemp("", "raft")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	book, elected := &notebook{}, make(chan struct{}, 1)
	node, err := custom.Open(custom.Config{
		ID: 1, Dir: dir, Listen: "127.0.0.1:0", Machine: book,
		Members: []custom.Member{{ID: 1, Address: "127.0.0.1:0"}},
		LeaderChanged: func(leader, _ uint64) {
			if leader == 1 {
				elected <- struct{}{}
			}
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer node.Close()
	<-elected

	if _, err := node.Propose([]byte("hello, "), []byte("world")); err != nil {
		log.Fatal(err)
	}

	// Propose does not wait, so read until the commands show.
	for text := make(chan string, 1); ; time.Sleep(time.Millisecond) {
		node.ReadBarrier(func(err error) {
			if err != nil {
				log.Fatal(err)
			}
			text <- string(book.text)
		})
		if got := <-text; got != "" {
			fmt.Println(got)
			break
		}
	}

	if _, err := node.Snapshot(context.Background(), 0); err != nil {
		log.Fatal(err)
	}
	// Output: hello, world
}

// A second server joins as a learner, catches up, and then serves reads from its own state.
func Example_followerReads() {
	var members []custom.Member
	open := func(id uint64, book *notebook) (node *custom.Node, cleanUp func()) {
		dir, err := os.MkdirTemp("", "raft")
		if err != nil {
			log.Fatal(err)
		}
		port, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			log.Fatal(err)
		}
		members = append(members, custom.Member{ID: id, Address: port.Addr().String(), Learner: id != 1})
		cfg := custom.Config{ID: id, Dir: dir, Listener: port, Machine: book, FollowerReads: true, SnapshotBytes: 64 << 20}
		if id == 1 {
			cfg.Members = members
		}
		if node, err = custom.Open(cfg); err != nil {
			log.Fatal(err)
		}
		return node, func() { node.Close(); os.RemoveAll(dir) }
	}
	leader, cleanUp := open(1, &notebook{})
	defer cleanUp()
	for leader.Status().Leader != 1 {
		time.Sleep(time.Millisecond)
	}
	if _, err := leader.Propose([]byte("hello")); err != nil {
		log.Fatal(err)
	}

	book := &notebook{}
	learner, cleanUp := open(2, book)
	defer cleanUp()
	if err := leader.Reconfigure(context.Background(), members); err != nil {
		log.Fatal(err)
	}
	for !leader.Status().Followers[0].CaughtUp {
		time.Sleep(time.Millisecond)
	}
	// Another Reconfigure could now give it a vote.

	// ErrNotLeader means that the learner is out of touch with the leader. A client would try another server.
	for err := custom.ErrNotLeader; errors.Is(err, custom.ErrNotLeader); time.Sleep(time.Millisecond) {
		done := make(chan error, 1)
		learner.ReadBarrier(func(err error) {
			if err == nil {
				fmt.Println(string(book.text))
			}
			done <- err
		})
		err = <-done
	}
	fmt.Println(leader.Counters().Proposals, "command proposed")
	// Output:
	// hello
	// 1 command proposed
}
