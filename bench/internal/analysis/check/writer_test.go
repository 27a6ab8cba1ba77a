package check

import (
	"slices"
	"testing"
)

// pieces notes how many bytes each sync covered.
type pieces struct {
	synced   []int
	unsynced int
}

func (p *pieces) Write(b []byte) (int, error) {
	p.unsynced += len(b)
	return len(b), nil
}

func (p *pieces) Sync() error {
	p.synced, p.unsynced = append(p.synced, p.unsynced), 0
	return nil
}

func TestAHistoryReachesTheDiskInSmallPieces(t *testing.T) {
	const blocks, head = 12, len(magic) + 1
	for name, c := range map[string]struct {
		queue int
		want  []int
	}{
		"the disk keeps up":        {0, []int{head + syncBytes, syncBytes, syncBytes}},
		"blocks wait for the disk": {blocks, []int{head + blocks*blockBytes}},
	} {
		w := &Writer{full: make(chan []byte, c.queue)}
		feed := func() {
			for range blocks {
				w.full <- make([]byte, blockBytes)
			}
			close(w.full)
		}
		if c.queue == 0 {
			go feed()
		} else {
			feed()
		}
		var file pieces
		if err := w.drain(&file); err != nil || !slices.Equal(file.synced, c.want) {
			t.Errorf("%s: synced %v, %v; want %v", name, file.synced, err, c.want)
		}
	}
}
