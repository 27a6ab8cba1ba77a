package agent

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func tiedAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

func readLive(pid int) reading {
	// The process's CPU clock counts nanoseconds, where /proc counts hundredths of a second.
	const schedulerClock = 2 // as in clock_getcpuclockid(3)
	var cpu unix.Timespec
	if unix.ClockGettime(int32(^pid<<3|schedulerClock), &cpu) != nil {
		return reading{}
	}
	status, io := procFile(pid, "status"), procFile(pid, "io")
	peakKiB, _ := strconv.ParseUint(field(status, "VmHWM"), 10, 64)
	rssKiB, _ := strconv.ParseUint(field(status, "VmRSS"), 10, 64)
	written, _ := strconv.ParseUint(field(io, "write_bytes"), 10, 64)
	return reading{
		stopped: field(status, "State") == "T", cpu: time.Duration(cpu.Nano()),
		rss: rssKiB << 10, rssPeak: peakKiB << 10, diskBytes: written,
	}
}

// readEnded leaves memory out: ru_maxrss starts from the peak of the parent, whose memory a child has until exec.
func readEnded(state *os.ProcessState) reading {
	const blockSize = 512
	return reading{
		cpu:       state.UserTime() + state.SystemTime(),
		diskBytes: uint64(state.SysUsage().(*syscall.Rusage).Oublock) * blockSize,
	}
}

// procFile is empty for a process that has just ended.
func procFile(pid int, name string) []byte {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
	return text
}

// field returns the first word after "key:" in a file of /proc.
func field(text []byte, key string) string {
	_, rest, _ := bytes.Cut(text, []byte("\n"+key+":"))
	for word := range bytes.FieldsSeq(rest) {
		return string(word)
	}
	return ""
}

// reservePort binds a socket and does not listen. The system then gives the port to nobody else and refuses
// connections to it, yet a listener that asks for it by number with SO_REUSEADDR, as Go's do, gets it.
func reservePort(ip netip.Addr) (string, io.Closer, error) {
	family, wanted := unix.AF_INET6, unix.Sockaddr(&unix.SockaddrInet6{Addr: ip.As16()})
	if ip.Is4() {
		family, wanted = unix.AF_INET, &unix.SockaddrInet4{Addr: ip.As4()}
	}
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return "", nil, err
	}
	hold := os.NewFile(uintptr(fd), "reserved port")
	// The option is set after the bind, so that the system cannot pick a port that another run has reserved.
	err = errors.Join(unix.Bind(fd, wanted), unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1))
	bound, nameErr := unix.Getsockname(fd)
	if err != nil || nameErr != nil {
		return "", nil, errors.Join(err, nameErr, hold.Close())
	}
	var port int
	switch bound := bound.(type) {
	case *unix.SockaddrInet4:
		port = bound.Port
	case *unix.SockaddrInet6:
		port = bound.Port
	}
	return netip.AddrPortFrom(ip, uint16(port)).String(), hold, nil
}
