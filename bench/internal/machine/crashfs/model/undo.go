package model

// slot is the place of a page in the undo log, counted from 1. Slot 0 stands for a page of zeros.
type slot int32

// undoLog keeps the synced bytes of pages that have been overwritten since. They are in a blob, not in memory.
// Slots are reused, so a program that syncs often keeps touching the same few.
type undoLog struct {
	blob    Blob
	last    slot
	unused  []slot
	scratch [pageSize]byte
}

func (u *undoLog) save(page []byte) (slot, error) {
	if isZero(page) {
		return 0, nil
	}
	if len(u.unused) == 0 {
		u.last++
		u.unused = append(u.unused, u.last)
	}
	s := u.unused[len(u.unused)-1]
	if _, err := u.blob.WriteAt(page, int64(s-1)*pageSize); err != nil {
		return 0, err
	}
	u.unused = u.unused[:len(u.unused)-1]
	return s, nil
}

func (u *undoLog) load(s slot, page []byte) error {
	if s == 0 {
		clear(page)
		return nil
	}
	return readPadded(u.blob, page, int64(s-1)*pageSize)
}

func (u *undoLog) free(s slot) {
	if s != 0 {
		u.unused = append(u.unused, s)
	}
}
