package eventloop

import (
	"errors"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// poller reports sockets for as long as they are ready. Only the loop's goroutine calls wait, remove and close.
type poller interface {
	add(fd int) error
	watchWrites(fd int, on bool) error
	remove(fd int)
	// wait appends the sockets that are ready. It blocks until there is one, or until wake is called.
	wait(events []event) ([]event, error)
	wake()
	close()
}

type event struct {
	fd                 int
	readable, writable bool // a socket that has ended or failed is readable
}

// portable is the poller for systems without epoll. It uses poll(2), so each wait costs time for every socket.
type portable struct {
	woken, waker *os.File
	polled       []unix.PollFd // the first is woken

	mu      sync.Mutex
	wanted  map[int]int16
	changed bool
	waking  bool // a byte is in the pipe
}

func newPortable() (poller, error) {
	woken, waker, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	return &portable{woken: woken, waker: waker, wanted: map[int]int16{}, polled: []unix.PollFd{{Fd: int32(woken.Fd()), Events: unix.POLLIN}}}, nil
}

func (p *portable) add(fd int) error { return p.watchWrites(fd, false) }

func (p *portable) watchWrites(fd int, on bool) error {
	p.mu.Lock()
	if p.wanted[fd], p.changed = unix.POLLIN, true; on {
		p.wanted[fd] |= unix.POLLOUT
	}
	p.mu.Unlock()
	p.wake()
	return nil
}

func (p *portable) remove(fd int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.wanted, fd)
	p.changed = true
}

func (p *portable) wait(events []event) ([]event, error) {
	p.mu.Lock()
	if p.changed {
		p.polled, p.changed = p.polled[:1], false
		for fd, wanted := range p.wanted {
			p.polled = append(p.polled, unix.PollFd{Fd: int32(fd), Events: wanted})
		}
	}
	p.mu.Unlock()
	_, err := unix.Poll(p.polled, -1)
	if err != nil {
		return events, err
	}
	for _, s := range p.polled[1:] {
		if s.Revents != 0 {
			events = append(events, event{int(s.Fd), s.Revents&^unix.POLLOUT != 0, s.Revents&unix.POLLOUT != 0})
		}
	}
	if p.polled[0].Revents != 0 {
		p.mu.Lock()
		defer p.mu.Unlock()
		_, err = p.woken.Read(make([]byte, 1))
		p.waking = false
	}
	return events, err
}

func (p *portable) wake() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.waking {
		p.waking = true
		_, _ = p.waker.Write([]byte{0}) // fails only once the poller is closed
	}
}

func (p *portable) close() { _ = errors.Join(p.woken.Close(), p.waker.Close()) }
