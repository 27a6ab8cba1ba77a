package custom_test

import (
	"archive/zip"
	"os"
	"testing"
	"time"

	"github.com/raftbench/raftbench/custom"
)

// Each archive is the folder of a cluster of one, as a release wrote it: a snapshot that holds "one two ", and a log that
// holds the rest, written over two terms. Every later version must open them, so they are never made again.

func storedConfig(t *testing.T, archive string) custom.Config {
	t.Helper()
	stored, err := zip.OpenReader("testdata/" + archive + ".zip")
	if err != nil {
		t.Fatal(err)
	}
	defer stored.Close()
	cfg := custom.Config{ID: 1, Dir: t.TempDir(), Listen: "127.0.0.1:0", ElectionTimeout: 50 * time.Millisecond}
	if err := os.CopyFS(cfg.Dir, stored); err != nil {
		t.Fatal(err)
	}
	return cfg
}

func (s *server) goesOnFromWhatWasStored(t *testing.T) {
	t.Helper()
	s.await(t, "one two three four")
	eventually(t, "it leads", func() bool { return s.Status().Leader == 1 })
	if restores, term := s.restores.Load(), s.Status().Term; restores != 1 || term < 3 {
		t.Errorf("restored %d snapshots and leads in term %d; want 1, and a term after the stored 2", restores, term)
	}
	s.propose(t, []byte(" five"))
	s.await(t, "one two three four five")
}

func TestEveryReleasedFormatOpens(t *testing.T) {
	for _, archive := range []string{"format-1", "format-2"} {
		t.Run(archive, func(t *testing.T) {
			s := &server{cfg: storedConfig(t, archive)}
			s.cfg.Machine = s
			s.open(t)
			s.goesOnFromWhatWasStored(t)
		})
	}
}

// A second group shares this log, and has no snapshot.
func TestAReleasedSharedLogOpens(t *testing.T) {
	h := &testHost{cfg: storedConfig(t, "format-2-groups"), groups: make([]*server, 2)}
	h.open(t)
	h.groups[0].goesOnFromWhatWasStored(t)
	h.groups[1].await(t, "uno dos")
}
