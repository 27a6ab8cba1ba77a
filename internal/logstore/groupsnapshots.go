package logstore

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/raftbench/raftbench/internal/disk"
)

// OpenSnapshots returns the snapshots of groups 0 to count-1, for a caller that keeps their log elsewhere. It makes dir
// if need be, and does not lock it. Of the options, only FS and NoSync count.
func OpenSnapshots(dir string, count int, opts Options) ([]*Snapshots, error) {
	if opts.FS == nil {
		opts.FS = disk.OS{}
	}
	f := folder{fs: opts.FS, dir: dir, noSync: opts.NoSync}
	groups := make([]*Snapshots, count)
	for group := range groups {
		groups[group] = f.snapshotsOf(uint64(group))
	}
	err := f.fs.MkdirAll(dir)
	if err == nil {
		err = f.findGroupSnapshots(func(group, index uint64) {
			if group < uint64(count) {
				groups[group].stored = append(groups[group].stored, index)
			}
		})
	}
	if err != nil {
		return nil, fmt.Errorf("open the snapshots in %s: %w", dir, err)
	}
	return groups, nil
}

// snapshotsOf returns an empty list of one group's snapshots. Those of all groups share the folder.
func (f folder) snapshotsOf(group uint64) *Snapshots {
	f.prefix = fmt.Sprintf("%016x-", group)
	return &Snapshots{folder: f}
}

// findGroupSnapshots reports the snapshots of every group, and removes those that are unfinished.
func (f folder) findGroupSnapshots(found func(group, index uint64)) error {
	names, err := f.fs.List(f.dir)
	if err != nil {
		return err
	}
	for _, name := range names {
		ext := filepath.Ext(name)
		left, right, _ := strings.Cut(strings.TrimSuffix(name, ext), "-")
		group, isGroup := parseNumber(left)
		index, isIndex := parseNumber(right)
		switch {
		case !isGroup || !isIndex:
		case ext == extSnapshot:
			found(group, index)
		case ext == extNewSnap:
			if err := f.fs.Remove(filepath.Join(f.dir, name)); err != nil {
				return err
			}
		}
	}
	return f.syncDir()
}
