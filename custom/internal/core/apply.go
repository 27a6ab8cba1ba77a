package core

// Apply is the next work for the state machine: either a snapshot to restore, or committed entries of every kind.
type Apply struct {
	Restore Snapshot // Index is 0 if there is none
	Entries []EntryBatch
	Last    uint64 // the applied index afterwards
}

type applyState struct {
	restore      bool // the newest snapshot is ahead of the state machine
	waitsForDisk bool // the next entry is being read back from disk
	busy         bool
	work         Apply
}

// WantsApply reports whether NextApply has something.
func (n *Node) WantsApply() bool {
	return !n.apply.busy && !n.apply.waitsForDisk && n.applied < n.commit && n.err == nil
}

// StoredReady says that Config.ReadStored is worth trying again after ErrNotCached.
func (n *Node) StoredReady() { n.apply.waitsForDisk = false }

// WantsRestore reports whether the next Apply is a snapshot.
func (n *Node) WantsRestore() bool { return n.apply.restore }

// NextApply returns a bounded piece of work, or nil if there is none or one is outstanding. The Apply and its bytes
// last until Applied, and may be read while other methods run.
func (n *Node) NextApply() *Apply {
	if !n.WantsApply() {
		return nil
	}
	a := &n.apply
	if a.restore {
		a.work = Apply{Restore: n.snapshot, Last: n.snapshot.Index}
	} else {
		batches, err := n.log.read(a.work.Entries[:0], n.applied+1, n.commit, n.cfg.MaxAppendBytes)
		if err != nil {
			n.fail(err)
			return nil
		}
		if a.waitsForDisk = len(batches) == 0; a.waitsForDisk {
			return nil
		}
		a.work = Apply{Entries: batches, Last: batches[len(batches)-1].Last()}
	}
	a.busy, a.restore = true, false
	return &a.work
}

// Applied says that the outstanding Apply is done.
func (n *Node) Applied() {
	n.apply.busy, n.applied = false, n.apply.work.Last
	clear(n.apply.work.Entries)
	n.trimCache()
}
