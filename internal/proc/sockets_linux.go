package proc

import (
	"encoding/binary"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Parts of sock_diag(7), the interface that ss uses.
const (
	diagInfo        = 2  // INET_DIAG_INFO: the attribute that holds a tcp_info
	diagMessageSize = 72 // of inet_diag_msg, which ends with the socket's inode
)

type diagRequest struct {
	unix.NlMsghdr
	Family, Protocol, Extensions, _ uint8
	States                          uint32
	ID                              [48]byte // inet_diag_sockid, which a dump ignores
}

// SentBytes returns the bytes sent on each established TCP socket of this network namespace, by inode.
func SentBytes() (map[uint32]uint64, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	sent := map[uint32]uint64{}
	for _, family := range []uint8{unix.AF_INET, unix.AF_INET6} {
		request := diagRequest{Family: family, Protocol: unix.IPPROTO_TCP, Extensions: 1 << (diagInfo - 1), States: 1 << unix.BPF_TCP_ESTABLISHED}
		request.NlMsghdr = unix.NlMsghdr{Len: uint32(binary.Size(request)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST | unix.NLM_F_DUMP}
		if err := dumpSockets(fd, request, sent); err != nil {
			return nil, err
		}
	}
	return sent, nil
}

func dumpSockets(fd int, request diagRequest, sent map[uint32]uint64) error {
	buffer := make([]byte, 32<<10)
	n, err := binary.Encode(buffer, binary.NativeEndian, request)
	if err == nil {
		_, err = unix.Write(fd, buffer[:n])
	}
	for err == nil {
		if n, err = unix.Read(fd, buffer); err != nil {
			break
		}
		var messages []syscall.NetlinkMessage
		messages, err = syscall.ParseNetlinkMessage(buffer[:n])
		for _, m := range messages {
			switch {
			case m.Header.Type == unix.NLMSG_DONE:
				return nil
			case m.Header.Type == unix.NLMSG_ERROR || len(m.Data) < diagMessageSize:
				return unix.EOPNOTSUPP
			}
			sent[binary.NativeEndian.Uint32(m.Data[diagMessageSize-4:])] = bytesSent(m.Data[diagMessageSize:])
		}
	}
	return err
}

func bytesSent(attributes []byte) uint64 {
	const offset = unix.SizeofRtAttr + int(unsafe.Offsetof(unix.TCPInfo{}.Bytes_sent))
	for len(attributes) >= offset+8 {
		size := int(binary.NativeEndian.Uint16(attributes))
		if binary.NativeEndian.Uint16(attributes[2:]) == diagInfo && size >= offset+8 {
			return binary.NativeEndian.Uint64(attributes[offset:])
		}
		attributes = attributes[min(len(attributes), max(4, (size+3)&^3)):]
	}
	return 0
}

// Sockets returns the inodes of a process's sockets; none if it has ended.
func Sockets(pid int) (inodes []uint32) {
	dir := fmt.Sprintf("/proc/%d/fd/", pid)
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		link, _ := os.Readlink(dir + e.Name())
		if digits, ok := strings.CutPrefix(link, "socket:["); ok {
			inode, _ := strconv.ParseUint(strings.TrimSuffix(digits, "]"), 10, 32)
			inodes = append(inodes, uint32(inode))
		}
	}
	return inodes
}
