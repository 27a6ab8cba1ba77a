package node

import (
	"bytes"
	"testing"
)

type unlimited struct{}

func (unlimited) Admit(n int) int { return n }

func TestALimitedBackendServesConnectionsInTurn(t *testing.T) {
	h := &handler{node: &Node{admitter: unlimited{}}}
	for _, sent := range []string{"a1 a2 a3", "b1", "c1 c2"} {
		if err := h.admit(&conn{}, bytes.Fields([]byte(sent))); err != nil {
			t.Fatal(err)
		}
	}
	order := ""
	for _, w := range inTurn(h.waiting) {
		order += string(w.body)
	}
	if order != "a1b1c1a2c2a3" {
		t.Errorf("they are served as %s", order)
	}
}
