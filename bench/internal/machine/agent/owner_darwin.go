package agent

import (
	"net/netip"
	"slices"

	"github.com/shirou/gopsutil/v4/net"
)

// family leaves the descendants out: macOS lists them only by going through every process.
func family(pid int) []int { return []int{pid} }

// hasConnection returns a test of whether a process holds the TCP connection from one address to another.
func hasConnection(from, to netip.AddrPort) func(pid int) bool {
	return func(pid int) bool {
		conns, _ := net.ConnectionsPid("tcp", int32(pid)) // a process that has ended has none
		return slices.ContainsFunc(conns, func(c net.ConnectionStat) bool {
			return c.Laddr.Port == uint32(from.Port()) && c.Raddr.Port == uint32(to.Port())
		})
	}
}
