// Command keep-memory stops a virtual machine from handing a third of its memory back to the hypervisor, until it is ended.
//
// Linux reports only whole blocks of 2 MiB as free. This program uses each block once and then keeps one page of it. The rest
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
	// With much more in pieces, the kernel would compact them into whole blocks again.
	blocks := int(min(memory.Total/3, memory.Available/2) / block)
	if _, err := keep(blocks); err != nil {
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
