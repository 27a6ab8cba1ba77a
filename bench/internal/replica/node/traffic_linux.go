package node

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// sentBytes asks the kernel what this process has sent on its open TCP connections, which works whatever
// transport a library uses.
func sentBytes() *uint64 {
	entries, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return nil
	}
	var sum uint64
	for _, e := range entries {
		fd, _ := strconv.Atoi(e.Name())
		if info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
			sum += info.Bytes_sent
		}
	}
	return &sum
}
