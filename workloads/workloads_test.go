package workloads

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

func TestATraceYieldsEveryKindAtItsTime(t *testing.T) {
	path := filepath.Join(t.TempDir(), "t.csv")
	write := func(text string) {
		if err := os.WriteFile(path, []byte("time_s,op,key,size\n"+text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("0.5,read,a,\n1,update,a,1\n1,insert,b,2\n1,scan,a,3\n1,rmw,a,4\n1,delete,a,\n2,cas,b,5\n")
	w, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	run := func() (ops []Op, last error) {
		for op, err := range w.Run(1) {
			ops, last = append(ops, op), err
		}
		return ops, last
	}
	const half = time.Second / 2
	want := []Op{{Read, "a", 0, 0}, {Update, "a", 1, half}, {Insert, "b", 2, half}, {Scan, "a", 3, half},
		{RMW, "a", 4, half}, {Delete, "a", 0, half}, {CAS, "b", 5, 3 * half}}
	if got, err := run(); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
	write("0.5,read,a,\n1,frob,a,1\n")
	if got, err := run(); err == nil || len(got) != 2 {
		t.Errorf("a trace that was damaged after Open gives %v, %v", got, err)
	}
}
