package uncached

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func cachedBytes(t *testing.T, file *os.File, size int) int {
	t.Helper()
	mapped, err := unix.Mmap(int(file.Fd()), 0, size, unix.PROT_READ, unix.MAP_SHARED)
	must(t, err)
	defer func() { must(t, unix.Munmap(mapped)) }()
	pages := make([]byte, size/os.Getpagesize())
	must(t, mincore(mapped, pages))
	return bytes.Count(pages, []byte{1}) * os.Getpagesize()
}

func mincore(mapped, pages []byte) error {
	_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&mapped[0])), uintptr(len(mapped)), uintptr(unsafe.Pointer(&pages[0])))
	if errno != 0 {
		return errno
	}
	return nil
}

func TestLittleOfALargeFileStaysInTheCache(t *testing.T) {
	const piece, size = 1 << 20, 3*keptBytes + 4<<20
	file, err := os.Create(filepath.Join(t.TempDir(), "large"))
	must(t, err)
	defer file.Close()
	var system unix.Statfs_t
	if must(t, unix.Fstatfs(int(file.Fd()), &system)); system.Type == unix.TMPFS_MAGIC {
		t.Skip("the temporary folder is in memory")
	}
	pieceAt := func(offset int) []byte { return bytes.Repeat([]byte{byte(offset / piece)}, piece) }
	got := make([]byte, piece)
	for _, pass := range []struct {
		name string
		step func(f *File, offset int) (int, error)
	}{
		{"Write", func(f *File, offset int) (int, error) { got = pieceAt(offset); return f.Write(got) }},
		{"Read", func(f *File, _ int) (int, error) { return io.ReadFull(f, got) }},
		{"ReadAt", func(f *File, offset int) (int, error) { return f.ReadAt(got, int64(offset)) }},
	} {
		_, err := file.Seek(0, io.SeekStart)
		must(t, err)
		f := Wrap(file)
		for offset := 0; offset < size; offset += piece {
			if n, err := pass.step(f, offset); n != piece || err != nil || !bytes.Equal(got, pieceAt(offset)) {
				t.Fatalf("%s at %d: %d bytes of %d, %v", pass.name, offset, n, got[0], err)
			}
		}
		if cached := cachedBytes(t, file, size); cached > keptBytes {
			t.Errorf("%s left %d MiB of %d in the cache", pass.name, cached>>20, size>>20)
		}
	}
}
