package proc

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Family returns a process and its descendants.
func Family(pid int) []int {
	pids := []int{pid}
	// Each thread lists the children that it started. A process that has ended has no threads.
	threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	for _, thread := range threads {
		children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%s/children", pid, thread.Name()))
		for text := range strings.FieldsSeq(string(children)) {
			if child, err := strconv.Atoi(text); err == nil {
				pids = append(pids, Family(child)...)
			}
		}
	}
	return pids
}

// hasConnection returns a test of whether a process holds the TCP connection from one address to another.
func hasConnection(from, to netip.AddrPort) func(pid int) bool {
	inode := socketBetween(from, to)
	return func(pid int) bool { return inode != 0 && slices.Contains(Sockets(pid), inode) }
}

// socketBetween returns the inode of one socket, or 0. Reading /proc/net/tcp for it would take milliseconds.
func socketBetween(from, to netip.AddrPort) uint32 {
	request := diagRequest{Family: unix.AF_INET6, Protocol: unix.IPPROTO_TCP, States: ^uint32(0)}
	if from.Addr().Is4() {
		request.Family = unix.AF_INET
	}
	request.NlMsghdr = unix.NlMsghdr{Len: uint32(binary.Size(request)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST}
	// An inet_diag_sockid is two ports, two addresses, an interface, and a cookie that is all ones to match any.
	id := request.ID[:]
	binary.BigEndian.PutUint16(id, from.Port())
	binary.BigEndian.PutUint16(id[2:], to.Port())
	copy(id[4:], from.Addr().AsSlice())
	copy(id[20:], to.Addr().AsSlice())
	binary.BigEndian.PutUint64(id[40:], ^uint64(0))

	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return 0
	}
	defer unix.Close(fd)
	buffer := make([]byte, 4096)
	n, err := binary.Encode(buffer, binary.NativeEndian, request)
	if err == nil {
		_, err = unix.Write(fd, buffer[:n])
	}
	if err == nil {
		n, err = unix.Read(fd, buffer)
	}
	if err != nil {
		return 0
	}
	messages, _ := syscall.ParseNetlinkMessage(buffer[:n])
	if len(messages) == 0 || messages[0].Header.Type != unix.SOCK_DIAG_BY_FAMILY || len(messages[0].Data) < diagMessageSize {
		return 0
	}
	return binary.NativeEndian.Uint32(messages[0].Data[diagMessageSize-4:])
}
