// Command keep-memory stops a virtual machine from handing a third of its memory back to the hypervisor, until it is ended.
//
// Linux reports only whole blocks of 2 MiB as free. This program uses each block once and then pins one page of it. The rest
// is free, stays backed by the hypervisor, and is what the kernel hands out first.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"unsafe"

	"github.com/dustin/go-humanize"
	"github.com/shirou/gopsutil/v4/mem"
	"golang.org/x/sys/unix"
)

const block = 2 << 20

func main() {
	memory, err := mem.VirtualMemory()
	if err != nil {
		log.Fatal(err)
	}
	blocks := int(min(memory.Total/3, memory.Available/2) / block)
	area, err := keep(blocks)
	if err == nil {
		_, err = pin(area)
	}
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, unix.SIGTERM)
	defer stop()
	fmt.Printf("%s of free memory now stays with this machine.\n", humanize.IBytes(uint64(blocks)*block))
	<-ctx.Done()
}

// keep returns the blocks, of which only the first pages are still in use.
func keep(blocks int) ([]byte, error) {
	area, err := unix.Mmap(-1, 0, (blocks+1)*block, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, fmt.Errorf("mapping memory: %w", err)
	}
	area = area[-uintptr(unsafe.Pointer(&area[0]))%block:][:blocks*block]
	// A huge page is one physical block. Without them, pages still come mostly in order.
	_ = unix.Madvise(area, unix.MADV_HUGEPAGE)
	page := os.Getpagesize()
	for at := 0; at < len(area); at += page {
		area[at] = 1
	}
	_ = unix.Madvise(area, unix.MADV_NOHUGEPAGE)
	for one := range slices.Chunk(area, block) {
		// MADV_COLD splits the huge page, which would otherwise stay whole until memory is short.
		_ = unix.Madvise(one[page:], unix.MADV_COLD)
		if err := unix.Madvise(one[page:], unix.MADV_DONTNEED); err != nil {
			return nil, fmt.Errorf("freeing memory: %w", err)
		}
	}
	return area, nil
}

// pin puts the first page of each block into a pipe that nobody reads, and returns the pipes. Compaction would otherwise
// move those pages and free the blocks. It moves locked pages too, but not one that a pipe refers to.
func pin(area []byte) (pipes []int, err error) {
	const pipeBytes = 1 << 20 // the most without privileges
	page := os.Getpagesize()
	for part := range slices.Chunk(area, pipeBytes/page*block) {
		var ends [2]int
		if err := unix.Pipe(ends[:]); err != nil {
			return nil, fmt.Errorf("making a pipe: %w", err)
		}
		if _, err := unix.FcntlInt(uintptr(ends[1]), unix.F_SETPIPE_SZ, pipeBytes); err != nil {
			return nil, fmt.Errorf("enlarging a pipe: %w", err)
		}
		for one := range slices.Chunk(part, block) {
			first := unix.Iovec{Base: &one[0]}
			first.SetLen(page)
			if _, err := unix.Vmsplice(ends[1], []unix.Iovec{first}, unix.SPLICE_F_NONBLOCK); err != nil {
				return nil, fmt.Errorf("pinning a page: %w", err)
			}
		}
		pipes = append(pipes, ends[0])
	}
	return pipes, nil
}
