package eventloop

import (
	"errors"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxEvents is the most connections that one round reads.
const maxEvents = 1024

// epoll waits in Go's own poller and not in a system call, so that the goroutines which a round has woken run at once,
// on the same thread.
//
// Go's poller does not watch the sockets' epoll directly, or every packet that came during a round would wake an idle
// thread for nothing. It watches a second epoll, the gate, which reports the first only once each time it is armed.
type epoll struct {
	sockets, gate, waker int
	gateFile             *os.File
	raw                  syscall.RawConn
	pass                 func(uintptr) bool // made once: a closure for each wait would allocate

	armed  bool
	err    error // of arming
	events []unix.EpollEvent
}

func newPoller() (poller, error) {
	sockets, socketsErr := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	gate, gateErr := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	waker, wakerErr := unix.Eventfd(0, unix.EFD_NONBLOCK|unix.EFD_CLOEXEC)
	err := errors.Join(socketsErr, gateErr, wakerErr)
	if err == nil {
		err = errors.Join(unix.SetNonblock(gate, true), // or Go's poller would not take it
			control(gate, unix.EPOLL_CTL_ADD, sockets, unix.EPOLLONESHOT),
			control(sockets, unix.EPOLL_CTL_ADD, waker, unix.EPOLLIN|unix.EPOLLET))
	}
	p := &epoll{sockets: sockets, gate: gate, waker: waker, gateFile: os.NewFile(uintptr(gate), "event loop"), events: make([]unix.EpollEvent, maxEvents)}
	if err == nil {
		p.raw, err = p.gateFile.SyscallConn()
	}
	if err != nil {
		p.close()
		return nil, err
	}
	p.pass = p.passGate
	return p, nil
}

func (p *epoll) add(fd int) error { return control(p.sockets, unix.EPOLL_CTL_ADD, fd, unix.EPOLLIN) }

func (p *epoll) watchWrites(fd int, on bool) error {
	if on {
		return control(p.sockets, unix.EPOLL_CTL_MOD, fd, unix.EPOLLIN|unix.EPOLLOUT)
	}
	return control(p.sockets, unix.EPOLL_CTL_MOD, fd, unix.EPOLLIN)
}

func (p *epoll) remove(fd int) { _ = control(p.sockets, unix.EPOLL_CTL_DEL, fd, 0) } // it was added

func (p *epoll) wait(events []event) ([]event, error) {
	n, err := ready(p.sockets, p.events)
	if n == 0 && err == nil {
		p.armed = false
		if err := errors.Join(p.raw.Read(p.pass), p.err); err != nil {
			return events, err
		}
		n, err = ready(p.sockets, p.events)
	}
	for _, e := range p.events[:n] {
		events = append(events, event{int(e.Fd), e.Events&^unix.EPOLLOUT != 0, e.Events&unix.EPOLLOUT != 0})
	}
	return events, err
}

// passGate is called by Go's poller once before it waits, and again after each wake-up until it returns true.
func (p *epoll) passGate(uintptr) bool {
	if !p.armed {
		p.armed, p.err = true, control(p.gate, unix.EPOLL_CTL_MOD, p.sockets, unix.EPOLLIN|unix.EPOLLONESHOT)
		return p.err != nil
	}
	_, _ = ready(p.gate, p.events[:1]) // taking the event disarms the gate
	return true
}

// wake needs no read to match it, as the event is edge-triggered.
func (p *epoll) wake() {
	one := uint64(1)
	_, _, _ = unix.RawSyscall(unix.SYS_WRITE, uintptr(p.waker), uintptr(unsafe.Pointer(&one)), 8)
}

func (p *epoll) close() {
	_ = errors.Join(p.gateFile.Close(), unix.Close(p.sockets), unix.Close(p.waker))
}

// The calls below never block, so they do not tell the scheduler. If they did, it would hand the processor to another
// thread during many of them, since a write to a loopback socket also runs the receiving side of TCP.

func control(epoll, op, fd int, events uint32) error {
	e := unix.EpollEvent{Events: events, Fd: int32(fd)}
	_, err := result(unix.RawSyscall6(unix.SYS_EPOLL_CTL, uintptr(epoll), uintptr(op), uintptr(fd), uintptr(unsafe.Pointer(&e)), 0, 0))
	return err
}

func ready(epoll int, events []unix.EpollEvent) (int, error) {
	return result(unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(epoll), uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), 0, 0, 0))
}

func receive(fd int, buf []byte) (int, error) {
	return result(unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(buf))), uintptr(len(buf)), 0, 0, 0))
}

func transmit(fd int, data []byte) (int, error) {
	return result(unix.RawSyscall6(unix.SYS_SENDTO, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(data))), uintptr(len(data)), unix.MSG_NOSIGNAL, 0, 0))
}

func result(n, _ uintptr, errno syscall.Errno) (int, error) {
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
