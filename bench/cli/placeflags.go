package cli

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/raftbench/raftbench/bench/internal/exit"
	"github.com/raftbench/raftbench/bench/internal/machine/placement"
)

// addPlacementFlags adds the flags that say where a run takes place. Call its result once the flags are parsed.
func addPlacementFlags(cmd *cobra.Command) func() (placement.Config, error) {
	var config placement.Config
	cmd.Flags().StringVar(&config.DataDir, "data-dir", "",
		"`folder` in which nodes store their logs, on each host (default: in the result folder, or the host's home)")
	ssh, kube := sshFlags(&config.SSH), kubeFlags(&config.Kube)
	cmd.Flags().AddFlagSet(ssh)
	cmd.Flags().AddFlagSet(kube)
	return func() (placement.Config, error) {
		if config.DataDir == "" {
			config.DataDir = os.Getenv("RAFTBENCH_DATA_DIR")
		}
		err := errors.Join(readGroup(ssh, "hosts"), readGroup(kube, "image"))
		if err == nil {
			config.SSH.Hosts, config.SSH.DriverHosts = tidyHosts(config.SSH.Hosts), tidyHosts(config.SSH.DriverHosts)
			err = config.Validate()
		}
		return config, exit.With(exit.BadInput, err)
	}
}

// tidyHosts takes a list as people type it, with spaces after its commas or a comma at its end.
func tidyHosts(hosts []string) []string {
	for i, host := range hosts {
		hosts[i] = strings.TrimSpace(host)
	}
	if len(hosts) > 1 && hosts[len(hosts)-1] == "" {
		return hosts[:len(hosts)-1]
	}
	return hosts
}

func sshFlags(ssh *placement.SSH) *pflag.FlagSet {
	f := pflag.NewFlagSet("ssh", pflag.ContinueOnError)
	f.StringSliceVar(&ssh.Hosts, "hosts", nil, "run the nodes on these SSH `hosts`, dealt out in turn")
	f.StringSliceVar(&ssh.DriverHosts, "driver-hosts", nil,
		"run a load generator on each of these SSH `hosts` (default: one, on the last of --hosts)")
	f.StringVar(&ssh.ConfigFile, "ssh-config", "", "ssh configuration `file` to use instead of your own")
	f.StringArrayVar(&ssh.Binaries, "host-binary", nil,
		"`file` with this program built for hosts of another system or architecture (repeatable)")
	f.Func("host-subnet", "listen on each host's address in this `network`, such as 10.0.0.0/16 (default: the address that ssh reaches)",
		func(text string) (err error) {
			ssh.Subnet, err = netip.ParsePrefix(text)
			return err
		})
	return f
}

func kubeFlags(kube *placement.Kube) *pflag.FlagSet {
	f := pflag.NewFlagSet("kubernetes", pflag.ContinueOnError)
	f.StringVar(&kube.Image, "image", "", "run on Kubernetes, in pods of this `image` of raftbench")
	f.StringVar(&kube.Namespace, "kube-namespace", "", "`namespace` for the pods (default: the context's)")
	f.StringVar(&kube.Context, "kube-context", "", "kubeconfig `context` (default: the current one)")
	f.IntVar(&kube.NodePods, "kube-pods", 0, "`number` of pods for the nodes (default: one for each node)")
	f.IntVar(&kube.DriverPods, "kube-drivers", 1, "`number` of pods with a load generator")
	f.StringVar(&kube.CPU, "kube-cpu", "", "`cores` that each pod requests and is limited to")
	f.StringVar(&kube.Memory, "kube-memory", "", "`memory` that each pod requests and is limited to, such as 4Gi")
	f.StringToStringVar(&kube.NodeSelector, "kube-node-selector", nil, "place pods only on nodes with these `label=value` pairs")
	f.StringVar(&kube.StorageClass, "kube-storage-class", "", "storage `class` of the nodes' volumes (default: an emptyDir)")
	f.StringVar(&kube.StorageSize, "kube-storage-size", "10Gi", "`size` of each volume of --kube-storage-class")
	f.DurationVar(&kube.StartTimeout, "kube-timeout", 3*time.Minute, "how long the pods may take to start")
	return f
}

// readGroup fills the flags that were not given from RAFTBENCH_* variables. It refuses a flag that would have no
// effect without the group's main one, since the run would then measure this machine by mistake.
func readGroup(group *pflag.FlagSet, main string) error {
	var errs []error
	var given string
	group.VisitAll(func(f *pflag.Flag) {
		if f.Changed {
			given = f.Name
			return
		}
		variable := "RAFTBENCH_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		if value := os.Getenv(variable); value != "" {
			if err := group.Set(f.Name, value); err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", variable, err))
			}
		}
	})
	switch f := group.Lookup(main); {
	case f.Value.String() != f.DefValue:
	case f.Changed:
		errs = append(errs, fmt.Errorf("--%s is empty", main))
	case given != "":
		errs = append(errs, fmt.Errorf("--%s needs --%s", given, main))
	}
	return errors.Join(errs...)
}
