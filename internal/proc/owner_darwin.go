package proc

import (
	"errors"
	"net/netip"
	"slices"

	"github.com/shirou/gopsutil/v4/net"
	"golang.org/x/sys/unix"
)

// Family returns a process and its descendants. macOS lists them only by going through every process.
func Family(pid int) []int {
	all, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	pids := []int{pid}
	for i := 0; i < len(pids); i++ {
		for _, p := range all {
			if int(p.Eproc.Ppid) == pids[i] {
				pids = append(pids, int(p.Proc.P_pid))
			}
		}
	}
	return pids
}

// SentBytes is not supported on macOS.
func SentBytes() (map[uint32]uint64, error) { return nil, errors.ErrUnsupported }

// Sockets is not supported on macOS.
func Sockets(int) []uint32 { return nil }

// hasConnection returns a test of whether a process holds the TCP connection from one address to another.
func hasConnection(from, to netip.AddrPort) func(pid int) bool {
	return func(pid int) bool {
		conns, _ := net.ConnectionsPid("tcp", int32(pid)) // a process that has ended has none
		return slices.ContainsFunc(conns, func(c net.ConnectionStat) bool {
			return c.Laddr.Port == uint32(from.Port()) && c.Raddr.Port == uint32(to.Port())
		})
	}
}
