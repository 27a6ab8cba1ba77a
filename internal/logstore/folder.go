package logstore

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/raftbench/raftbench/internal/disk"
)

// A file's name is a number in 16 hexadecimal digits and one of these endings.
const (
	extSegment  = ".log"
	extSpare    = ".spare"
	extSnapshot = ".snap"
	extNewLog   = ".log-tmp"
	extNewSnap  = ".snap-tmp"
)

// Every file opens with eight bytes that say what it is, and its format's version.
const (
	preambleBytes   = 12
	segmentMagic    = "RAFTBLOG"
	sharedMagic     = "RAFTBGRP" // a segment of a log that many groups share
	segmentVersion  = 2
	snapshotMagic   = "RAFTBSNP"
	snapshotVersion = 1
)

// CorruptError reports damage that a crash cannot explain.
type CorruptError struct {
	File   string
	Offset int64
	Reason string
}

func (e *CorruptError) Error() string {
	return fmt.Sprintf("%s is damaged at offset %d: %s", e.File, e.Offset, e.Reason)
}

func appendPreamble(dst []byte, magic string, version uint32) []byte {
	return le.AppendUint32(append(dst, magic...), version)
}

// checkPreamble returns the file's format version, which must be from 1 to newest.
func checkPreamble(b []byte, magic string, newest uint32, path string) (uint32, error) {
	if len(b) < preambleBytes || string(b[:len(magic)]) != magic {
		return 0, &CorruptError{path, 0, "it does not start with " + magic}
	}
	version := le.Uint32(b[len(magic):])
	if version < 1 || version > newest {
		return 0, fmt.Errorf("%s has format version %d, and this build reads up to version %d", path, version, newest)
	}
	return version, nil
}

// folder is the store's directory. Its changes of name are durable on return.
type folder struct {
	fs     disk.FS
	dir    string
	noSync bool
	shared bool   // its log is that of many groups
	prefix string // of the names of one such group's snapshots
}

// magic returns the first bytes of the folder's segments.
func (f folder) magic() string {
	if f.shared {
		return sharedMagic
	}
	return segmentMagic
}

// checkKind refuses a segment of the other kind of log.
func (f folder) checkKind(segment []byte) error {
	switch {
	case f.shared && bytes.HasPrefix(segment, []byte(segmentMagic)):
		return errors.New("it holds the log of a single Raft group, and cannot be opened as a host of many")
	case !f.shared && bytes.HasPrefix(segment, []byte(sharedMagic)):
		return errors.New("it holds the log of a host of many Raft groups, and cannot be opened as a single one")
	}
	return nil
}

// path avoids fmt and filepath.Join, which took an eighth of the simulator's time.
func (f folder) path(number uint64, ext string) string {
	var raw [8]byte
	var digits [16]byte
	binary.BigEndian.PutUint64(raw[:], number)
	hex.Encode(digits[:], raw[:])
	return f.dir + string(filepath.Separator) + f.prefix + string(digits[:]) + ext
}

// list returns the numbers of the store's files, in order, by ending.
func (f folder) list() (map[string][]uint64, error) {
	names, err := f.fs.List(f.dir)
	files := map[string][]uint64{}
	for _, name := range names {
		ext := filepath.Ext(name)
		if number, ok := parseNumber(strings.TrimSuffix(name, ext)); ok {
			files[ext] = append(files[ext], number)
		}
	}
	return files, err
}

func parseNumber(digits string) (uint64, bool) {
	if len(digits) != 16 {
		return 0, false
	}
	number, err := strconv.ParseUint(digits, 16, 64)
	return number, err == nil
}

func (f folder) rename(from, to string) error {
	if err := f.fs.Rename(from, to); err != nil {
		return err
	}
	return f.syncDir()
}

func (f folder) remove(path string) error {
	if err := f.fs.Remove(path); err != nil {
		return err
	}
	return f.syncDir()
}

func (f folder) syncDir() error {
	if f.noSync {
		return nil
	}
	return f.fs.SyncDir(f.dir)
}

func (f folder) sync(file disk.File) error {
	if f.noSync {
		return nil
	}
	return file.Sync()
}

// create makes a file under a temporary name, and gives it its real one only
// once it is whole and durable.
func (f folder) create(temp, path string, fill func(disk.File) error) error {
	file, err := f.fs.Create(temp)
	if err != nil {
		return err
	}
	return f.complete(file, temp, path, fill)
}

// complete is create for a temporary file that is already open. It closes the file.
func (f folder) complete(file disk.File, temp, path string, fill func(disk.File) error) (err error) {
	if err = fill(file); err == nil {
		err = f.sync(file)
	}
	if err = errors.Join(err, file.Close()); err != nil {
		_ = f.remove(temp) // if this fails too, the next Open removes it
		return err
	}
	return f.rename(temp, path)
}

// createSegment makes an empty segment, in place of any that has the number.
func (f folder) createSegment(seq uint64) error {
	return f.create(f.path(seq, extNewLog), f.path(seq, extSegment), func(file disk.File) error {
		_, err := file.WriteAt(appendPreamble(nil, f.magic(), segmentVersion), 0)
		return err
	})
}

// isCurrentSegment reports whether a file starts as a segment of the newest format does.
func (f folder) isCurrentSegment(path string) (bool, error) {
	file, block, err := f.openDirect(path)
	if err != nil {
		return false, err
	}
	defer file.Close()
	head := disk.Aligned(roundUp(preambleBytes, block), block)
	if _, err := file.ReadAt(head, 0); err != nil && !errors.Is(err, io.EOF) {
		return false, err
	}
	return bytes.HasPrefix(head, appendPreamble(nil, f.magic(), segmentVersion)), nil
}

// openDirect keeps the page cache when nothing is synced, since then nothing need
// wait for the disk.
func (f folder) openDirect(path string) (disk.File, int, error) {
	if f.noSync {
		file, err := f.fs.Open(path)
		return file, 1, err
	}
	return f.fs.OpenDirect(path)
}

func (f folder) size(path string) (int64, error) {
	file, err := f.fs.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	return file.Size()
}

// read returns a file's bytes, in buf if they fit.
func (f folder) read(path string, buf []byte) ([]byte, error) {
	file, err := f.fs.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	size, err := file.Size()
	if err != nil {
		return nil, err
	}
	b := slices.Grow(buf[:0], int(size))[:size]
	if n, err := file.ReadAt(b, 0); n < len(b) {
		return nil, err
	}
	return b, nil
}
