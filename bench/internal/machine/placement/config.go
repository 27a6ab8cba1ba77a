package placement

import (
	"debug/buildinfo"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path"
	"regexp"
	"slices"
	"time"
)

// Config says where a run's processes go. The zero value is this machine.
type Config struct {
	// DataDir is where each agent makes its scratch folders. Empty means the working directory in a local run, a
	// folder in the login's home over SSH, and the pod's volume on Kubernetes.
	DataDir string
	// Replicas is the most nodes that a trial of the run starts with. Kubernetes makes that many pods by default.
	Replicas int
	SSH      SSH
	Kube     Kube
}

// SSH places agents through the system's ssh. It is in use if it has Hosts.
type SSH struct {
	Hosts       []string // for the nodes
	DriverHosts []string // for the load generators; none means the last of Hosts
	ConfigFile  string
	Binaries    []string     // builds of this program for hosts of another system or architecture
	Subnet      netip.Prefix // if valid, each host listens on its address in it, not on the one that ssh reached
}

// Kube places agents as pods, through the user's kubectl. It is in use if it has an Image.
type Kube struct {
	Image        string
	Namespace    string // empty means the context's own
	Context      string
	NodePods     int // 0 means Config.Replicas
	DriverPods   int
	CPU, Memory  string // each pod's request and limit, as Kubernetes quantities
	NodeSelector map[string]string
	StorageClass string // empty means an emptyDir
	StorageSize  string
	StartTimeout time.Duration
}

// Remote reports whether the run takes place on other machines.
func (c Config) Remote() bool { return len(c.SSH.Hosts) > 0 || c.Kube.Image != "" }

// maxPods bounds each kind of pod, well above the 15 nodes of a trial and their replacements.
const maxPods = 64

// Validate finds what is wrong with a configuration before anything starts. Its errors name the flags.
func (c Config) Validate() error {
	switch {
	case len(c.SSH.Hosts) > 0 && c.Kube.Image != "":
		return errors.New("--hosts and --image exclude each other: a run is either over SSH or on Kubernetes")
	case len(c.SSH.Hosts) > 0:
		return c.SSH.validate()
	case c.Kube.Image != "" && c.DataDir != "" && !path.IsAbs(c.DataDir):
		return fmt.Errorf("--data-dir is %q, but on Kubernetes it is where the volume is mounted, and must be absolute", c.DataDir)
	case c.Kube.Image != "":
		return c.Kube.validate()
	}
	return nil
}

func (s SSH) validate() error {
	for _, host := range slices.Concat(s.Hosts, s.DriverHosts) {
		// ssh itself hands the name to a shell, where the user's configuration has a ProxyCommand.
		if !hostName.MatchString(host) {
			return fmt.Errorf("%q is not a host: write NAME, USER@NAME or ssh://USER@NAME:PORT, with commas between hosts", host)
		}
	}
	if s.ConfigFile != "" {
		if _, err := os.Stat(s.ConfigFile); err != nil {
			return fmt.Errorf("--ssh-config: %w", err)
		}
	}
	for _, binary := range s.Binaries {
		if _, err := platformOf(binary); err != nil {
			return fmt.Errorf("--host-binary: %w", err)
		}
	}
	return nil
}

var hostName = regexp.MustCompile(`^[\pL\pN_:\[][\pL\pN_.:@/%+\[\]-]*$`)

func (k Kube) validate() error {
	switch {
	case k.NodePods < 0 || k.NodePods > maxPods:
		return fmt.Errorf("--kube-pods is %d, and must be 1 to %d", k.NodePods, maxPods)
	case k.DriverPods < 1 || k.DriverPods > maxPods:
		return fmt.Errorf("--kube-drivers is %d, and must be 1 to %d", k.DriverPods, maxPods)
	case k.StartTimeout <= 0:
		return fmt.Errorf("--kube-timeout is %s, and must be above zero", k.StartTimeout)
	}
	for _, q := range [][2]string{{"cpu", k.CPU}, {"memory", k.Memory}, {"storage-size", k.StorageSize}} {
		if q[1] != "" && !quantity.MatchString(q[1]) {
			return fmt.Errorf("--kube-%s is %q, and must be a Kubernetes quantity such as 2, 500m or 4Gi", q[0], q[1])
		}
	}
	return nil
}

var quantity = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)([KMGTPE]i|[mkMGTPE]|[eE]\d+)?$`)

// platformOf returns the GOOS/GOARCH that a Go program was built for.
func platformOf(binary string) (string, error) {
	info, err := buildinfo.ReadFile(binary)
	if err != nil {
		return "", err
	}
	settings := map[string]string{}
	for _, s := range info.Settings {
		settings[s.Key] = s.Value
	}
	return settings["GOOS"] + "/" + settings["GOARCH"], nil
}
