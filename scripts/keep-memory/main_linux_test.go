package main

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

func TestOnePageOfEachBlockIsKept(t *testing.T) {
	area, err := keep(4)
	if err != nil || len(area) != 4*block {
		t.Fatalf("got %d bytes, %v", len(area), err)
	}
	for at := 0; at < len(area); at += os.Getpagesize() {
		// A page that was freed reads as zeros.
		if kept := area[at] == 1; kept != (at%block == 0) {
			t.Fatalf("the page at %d: kept is %v", at, kept)
		}
	}
}

func TestThePipeHoldsThePagesAndNotCopies(t *testing.T) {
	area, err := keep(2)
	if err != nil {
		t.Fatal(err)
	}
	pipes, err := pin(area)
	if err != nil {
		t.Fatal(err)
	}
	area[0], area[block] = 7, 8
	page := os.Getpagesize()
	got := make([]byte, 3*page)
	if n, err := unix.Read(pipes[0], got); err != nil || n != 2*page || got[0] != 7 || got[page] != 8 {
		t.Errorf("read %d bytes, with the pages starting at %d and %d: %v", n, got[0], got[page], err)
	}
}
