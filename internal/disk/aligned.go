package disk

import "unsafe"

// Aligned returns size zero bytes whose address is a multiple of block, as a file
// from OpenDirect needs.
func Aligned(size, block int) []byte {
	b := make([]byte, size+block-1)
	skip := (block - int(uintptr(unsafe.Pointer(unsafe.SliceData(b)))%uintptr(block))) % block
	return b[skip : skip+size : skip+size]
}

// hugePageBytes is the size of a transparent huge page on amd64, and on arm64 with pages of 4 KiB.
const hugePageBytes = 2 << 20

// Contiguous is Aligned for a buffer that is written from again and again. Direct I/O hands the disk one piece for each
// stretch of physical memory, and a virtual disk pays for every piece, so the buffer is put on huge pages where the
// system has them. Its capacity may then be more than size.
func Contiguous(size, block int) []byte {
	if block != osBlockBytes || size <= block {
		return Aligned(size, block)
	}
	b := Aligned((size+hugePageBytes-1)/hugePageBytes*hugePageBytes, hugePageBytes)
	useHugePages(b)
	return b[:size]
}
