package agent

import (
	"io"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"

	"github.com/shirou/gopsutil/v4/process"
	"golang.org/x/sys/unix"
)

// tiedAttributes has no parent-death signal to ask for. A running child ends when its control stream does. A paused
// one is woken by the system, which sends SIGHUP and SIGCONT to a stopped process group that loses its parent.
func tiedAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func readLive(pid int) reading {
	const stoppedState = 4 // SSTOP in sys/proc.h
	var now reading
	if info, err := unix.SysctlKinfoProc("kern.proc.pid", pid); err == nil {
		now.stopped = info.Proc.P_stat == stoppedState
	}
	p := process.Process{Pid: int32(pid)}
	if times, err := p.Times(); err == nil {
		now.cpu = time.Duration((times.User + times.System) * float64(time.Second))
	}
	if memory, err := p.MemoryInfo(); err == nil {
		now.rss, now.rssPeak = memory.RSS, memory.RSS
	}
	if counters, err := p.IOCounters(); err == nil {
		now.diskBytes = counters.DiskWriteBytes
	}
	return now
}

func readEnded(state *os.ProcessState) reading {
	return reading{cpu: state.UserTime() + state.SystemTime(), rssPeak: uint64(state.SysUsage().(*syscall.Rusage).Maxrss)}
}

// reservePort lets the system choose a port, and frees it again: macOS would not let a node listen on a port that
// another socket is bound to.
func reservePort(ip netip.Addr) (string, io.Closer, error) {
	listener, err := net.Listen("tcp", netip.AddrPortFrom(ip, 0).String())
	if err != nil {
		return "", nil, err
	}
	return listener.Addr().String(), listener, listener.Close()
}
