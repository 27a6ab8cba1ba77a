package placement

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/machine/agent"
)

// hostFolder holds the copied programs and, by default, the data. It is relative to the login's home.
const hostFolder = ".cache/raftbench"

// The scripts below are all that a host's shell ever sees. Only a checksum and a size are put into them; the user's
// names and paths go through the agent's stream. They are quoted for any login shell, so they hold no single quote,
// backslash or line break.
const (
	surveyScript = `echo; echo raftbench-host $(uname -sm); ls ` + hostFolder + `/bin/*/raftbench 2>/dev/null; true`
	// A cut link closes nothing, so a loop ends a copy that has stalled for 20 s. The size tells a whole one.
	copyScript = `d=` + hostFolder + `/bin/%s; mkdir -p $d && t=$(mktemp $d/part.XXXXXX) || exit; ` +
		`exec 3<&0; cat <&3 >$t & c=$! ; ` +
		`while sleep 1 && n=$(wc -c <$t); do [ "$n" = "$m" ] && i=$((i+1)) || i=0; m=$n; [ $i -lt 20 ] || kill $c; ` +
		`done >/dev/null 2>&1 & ` +
		`wait $c && [ $(wc -c <$t) -eq %d ] && chmod 755 $t && mv $t $d/raftbench || { rm -f $t; exit 1; }`
	agentScript = `exec ` + hostFolder + `/bin/%s/raftbench agent`
)

func (c *Cluster) openSSH(ctx context.Context, config Config, factories []backends.Factory) error {
	s := config.SSH
	if len(s.DriverHosts) == 0 {
		s.DriverHosts = s.Hosts[len(s.Hosts)-1:]
	}
	programs, err := findPrograms(s.Binaries)
	if err != nil {
		return err
	}
	hosts := slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.Hosts, s.DriverHosts))))
	agents := make([]agent.Agent, len(hosts))
	err = each(ctx, hosts, func(ctx context.Context, i int, host string) error {
		sum, err := s.install(ctx, host, programs)
		if err != nil {
			return fmt.Errorf("host %s: %w", host, err)
		}
		setup := agent.Setup{Name: host, DataDir: hostDataDir(config.DataDir), Subnet: s.Subnet, TLS: c.agentTLS}
		remote, err := agent.Connect(ctx, s.command(host, fmt.Sprintf(agentScript, sum)), setup, factories)
		if err != nil {
			return fmt.Errorf("host %s: %w", host, err)
		}
		c.onClose(remote.Close)
		agents[i] = remote
		return nil
	})
	if err != nil {
		return err
	}
	pick := func(names []string) (picked []agent.Agent) {
		for _, name := range names {
			picked = append(picked, agents[slices.Index(hosts, name)])
		}
		return picked
	}
	c.kind, c.Nodes, c.Drivers = "ssh", pick(s.Hosts), pick(s.DriverHosts)
	return nil
}

// hostDataDir does what a shell would with "~/": an agent starts in the login's home.
func hostDataDir(dir string) string {
	if dir == "~" || strings.HasPrefix(dir, "~/") {
		return "." + dir[1:]
	}
	return cmp.Or(dir, hostFolder)
}

// command leaves keys, jump hosts and host-key checks to the user's configuration. It overrides only what would
// wait for a keyboard, garble the stream, or clash between several sessions.
func (s SSH) command(host, script string) *exec.Cmd {
	args := []string{"-T", "-o", "BatchMode=yes", "-o", "RemoteCommand=none", "-o", "ClearAllForwardings=yes"}
	if s.ConfigFile != "" {
		args = append(args, "-F", s.ConfigFile)
	}
	return exec.Command("ssh", append(args, "--", host, "sh -c '"+script+"'")...)
}

var surveyReply = regexp.MustCompile(`(?m)^raftbench-host (\S+) (\S+)$`)

// install copies the right program to the host unless it is there, and returns its checksum.
func (s SSH) install(ctx context.Context, host string, programs map[string]*program) (string, error) {
	reply, err := ask(ctx, s.command(host, surveyScript), nil)
	if err != nil {
		return "", fmt.Errorf("out of reach: %w", err)
	}
	uname := surveyReply.FindStringSubmatch(string(reply))
	if uname == nil {
		return "", fmt.Errorf("its login runs no POSIX shell, and said %.200q", reply)
	}
	system, arch := strings.ToLower(uname[1]), goArch(uname[2])
	p := programs[system+"/"+arch]
	if p == nil {
		return "", fmt.Errorf("it is %[1]s/%[2]s, and this program is not. Build one with "+
			"`CGO_ENABLED=0 GOOS=%[1]s GOARCH=%[2]s go build` and name it with --host-binary", system, arch)
	}
	sum, err := p.sum()
	if err != nil || strings.Contains(string(reply), "/"+sum+"/raftbench") {
		return sum, err
	}
	if err := s.copy(ctx, host, p.path, sum); err != nil {
		return "", fmt.Errorf("copying the program: %w", err)
	}
	return sum, nil
}

func goArch(machine string) string {
	return cmp.Or(map[string]string{"x86_64": "amd64", "aarch64": "arm64"}[machine], machine)
}

func (s SSH) copy(ctx context.Context, host, path, sum string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(stallTimeout, func() { cancel(errors.New("the link stalled")) })
	defer stall.Stop()
	_, err = output(ctx, s.command(host, fmt.Sprintf(copyScript, sum, info.Size())), progress{file, stall})
	return err
}

// stallTimeout leaves a slow link time to drain ssh's buffers after the last read.
const stallTimeout = time.Minute

// progress puts a timer off with every read.
type progress struct {
	source io.Reader
	stall  *time.Timer
}

func (p progress) Read(b []byte) (int, error) {
	p.stall.Reset(stallTimeout)
	return p.source.Read(b)
}

// program is a build of raftbench that can be copied to hosts.
type program struct {
	path string
	sum  func() (string, error)
}

// findPrograms returns this program and the user's others by GOOS/GOARCH. One of the user's wins.
func findPrograms(others []string) (map[string]*program, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, fmt.Errorf("finding this program: %w", err)
	}
	programs := map[string]*program{}
	for _, path := range append([]string{self}, others...) {
		platform, err := platformOf(path)
		if err != nil {
			return nil, err
		}
		programs[platform] = &program{path, sync.OnceValues(func() (string, error) { return checksum(path) })}
	}
	return programs, nil
}

func checksum(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return fmt.Sprintf("%.12x", hash.Sum(nil)), err
}
