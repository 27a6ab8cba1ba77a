// Package proc asks the operating system about other processes: their descendants and their sockets.
package proc

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"syscall"
)

// Dialler returns the key of the process that holds the TCP connection from one address to another, itself or through
// a descendant. If none does, it returns the zero key.
func Dialler[K comparable](pids map[K]int, from, to netip.AddrPort) (none K) {
	has := hasConnection(from, to)
	for key, pid := range pids {
		if slices.ContainsFunc(Family(pid), has) {
			return key
		}
	}
	return none
}

// SocketPair returns the two ends of a stream, one for this process and one to hand to a child.
func SocketPair() (*net.UnixConn, *os.File, error) {
	syscall.ForkLock.RLock() // no other child may inherit these, or the stream would outlive its owner
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	ours, theirs := os.NewFile(uintptr(fds[0]), "control stream"), os.NewFile(uintptr(fds[1]), "control stream")
	defer ours.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		return nil, nil, errors.Join(err, theirs.Close())
	}
	return conn.(*net.UnixConn), theirs, nil
}
