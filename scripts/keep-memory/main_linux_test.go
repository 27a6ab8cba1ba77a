package main

import (
	"os"
	"testing"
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
