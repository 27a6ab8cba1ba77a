//go:build !linux

package eventloop

import "golang.org/x/sys/unix"

func newPoller() (poller, error) { return newPortable() }

func receive(fd int, buf []byte) (int, error) { return unix.Read(fd, buf) }

func transmit(fd int, data []byte) (int, error) { return unix.Write(fd, data) }
