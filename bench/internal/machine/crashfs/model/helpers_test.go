package model

import (
	"bytes"
	"path"
	"strings"
	"syscall"
	"testing"
)

type memoryBlob struct {
	data []byte
	open *int
}

func (b *memoryBlob) ReadAt(p []byte, offset int64) (int, error) {
	return bytes.NewReader(b.data).ReadAt(p, offset)
}

func (b *memoryBlob) WriteAt(p []byte, offset int64) (int, error) {
	if end := int(offset) + len(p); end > len(b.data) {
		b.data = padded(b.data, end)
	}
	return copy(b.data[offset:], p), nil
}

func (b *memoryBlob) Truncate(size int64) error {
	b.data = padded(b.data, int(size))
	return nil
}

func (b *memoryBlob) Reserve(int64, int64) error { return nil }

func (b *memoryBlob) Close() error {
	b.data = nil
	*b.open--
	return nil
}

// testDisk is a Disk that takes paths, and fails the test on any error.
type testDisk struct {
	*Disk
	t         *testing.T
	openBlobs int
}

func newTestDisk(t *testing.T, limits Limits) *testDisk {
	d := &testDisk{t: t}
	var err error
	d.Disk, err = New(func() (Blob, error) {
		d.openBlobs++
		return &memoryBlob{open: &d.openBlobs}, nil
	}, limits)
	d.must(err)
	return d
}

func (d *testDisk) must(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}

func (d *testDisk) at(p string) *Inode {
	n := d.Inode(RootID)
	for name := range strings.SplitSeq(p, "/") {
		if name != "." {
			var err error
			n, err = d.Lookup(n, name)
			d.must(err)
		}
	}
	return n
}

func (d *testDisk) make(p string, mode uint32) {
	_, err := d.Create(d.at(path.Dir(p)), path.Base(p), mode)
	d.must(err)
}

func (d *testDisk) mkdir(p string) { d.make(p, syscall.S_IFDIR) }

func (d *testDisk) create(p, text string) {
	d.make(p, syscall.S_IFREG)
	d.write(p, text, 0)
}

func (d *testDisk) write(p, text string, offset int64) {
	d.must(d.Write(d.at(p), []byte(text), offset))
}
func (d *testDisk) remove(p string) { d.must(d.Remove(d.at(path.Dir(p)), path.Base(p))) }
func (d *testDisk) sync(p string)   { d.Sync(d.at(p)) }

func (d *testDisk) rename(from, to string) {
	d.must(d.Rename(d.at(path.Dir(from)), path.Base(from), d.at(path.Dir(to)), path.Base(to)))
}

func (d *testDisk) read(n *Inode) []byte {
	data := make([]byte, n.Size()+1)
	length, err := d.Read(n, data, 0)
	d.must(err)
	return data[:length]
}

func (d *testDisk) crash() Loss {
	loss, err := d.Crash()
	d.must(err)
	return loss
}

func (d *testDisk) crashTorn(seed uint64) Loss {
	loss, err := d.CrashTorn(seed)
	d.must(err)
	return loss
}

// tree returns every inode by path.
func (d *testDisk) tree() map[string]*Inode {
	tree := map[string]*Inode{}
	var walk func(at string)
	walk = func(at string) {
		tree[at] = d.at(at)
		for _, name := range d.List(tree[at]) {
			walk(path.Join(at, name))
		}
	}
	walk(".")
	return tree
}

// files returns the text of every file by path.
func (d *testDisk) files() map[string]string {
	files := map[string]string{}
	for p, n := range d.tree() {
		if n.file != nil {
			files[p] = string(d.read(n))
		}
	}
	return files
}
