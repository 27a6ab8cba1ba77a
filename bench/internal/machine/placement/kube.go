package placement

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/machine/agent"
)

// Pods are polled by name, since watching them would take the right to see all pods of the namespace.
const pollInterval = 300 * time.Millisecond

func (c *Cluster) openKube(ctx context.Context, config Config, factories []backends.Factory) error {
	k, run := config.Kube, "raftbench-"+strings.ToLower(rand.Text()[:8])
	pods := planPods(config, run)
	var manifest bytes.Buffer
	var names []string
	for _, p := range pods {
		if err := podTemplate.Execute(&manifest, p); err != nil {
			return fmt.Errorf("describing a pod: %w", err)
		}
		names = append(names, p.Name)
	}
	if _, err := k.pods(ctx, names[:1]); err != nil {
		return fmt.Errorf("reaching Kubernetes: %w", err)
	}
	c.finalize = func() error { return k.remove(names) } // a failed create may have made some
	// Admission can be slow on a busy cluster. Validating would have kubectl fetch the whole API's schema first.
	creating, cancel := context.WithTimeoutCause(ctx, k.StartTimeout, fmt.Errorf("no answer within %s (--kube-timeout)", k.StartTimeout))
	defer cancel()
	if _, err := output(creating, k.command("create", "--validate=false", "--filename=-"), &manifest); err != nil {
		return fmt.Errorf("creating the pods: %w", err)
	}

	agents := make([]agent.Agent, len(pods))
	group, ctx := errgroup.WithContext(ctx)
	connect := func(state podState) {
		group.Go(func() error {
			i := slices.Index(names, state.Metadata.Name)
			// The image's entry point is raftbench, wherever the image keeps it.
			cmd := k.command("exec", "--stdin", "--container=agent", names[i], "--", "/proc/1/exe", "agent", "--join-pod", podSocket)
			setup := agent.Setup{Name: names[i], DataDir: pods[i].DataDir, Address: state.Status.PodIP, TLS: c.agentTLS}
			remote, err := agent.Connect(ctx, cmd, setup, factories)
			if err != nil {
				return fmt.Errorf("pod %s of image %s: %w", names[i], k.Image, err)
			}
			c.onClose(remote.Close)
			agents[i] = remote
			return nil
		})
	}
	group.Go(func() error { return k.awaitPods(ctx, names, connect) })
	if err := group.Wait(); err != nil {
		return err
	}
	split := len(agents) - k.DriverPods
	c.kind, c.Nodes, c.Drivers = "kubernetes", agents[:split:split], agents[split:]
	return nil
}

func (k Kube) command(args ...string) *exec.Cmd {
	var global []string
	if k.Context != "" {
		global = append(global, "--context="+k.Context)
	}
	if k.Namespace != "" {
		global = append(global, "--namespace="+k.Namespace)
	}
	return exec.Command("kubectl", append(global, args...)...)
}

// pods returns those of the named pods that exist.
func (k Kube) pods(ctx context.Context, names []string) (map[string]podState, error) {
	// A run has at least two pods, so what kubectl finds of them it prints as a list.
	text, err := ask(ctx, k.command(append([]string{"get", "pods", "--ignore-not-found", "--output=json"}, names...)...), nil)
	if err != nil || len(bytes.TrimSpace(text)) == 0 {
		return nil, err
	}
	var list struct{ Items []podState }
	if err := json.Unmarshal(text, &list); err != nil {
		return nil, fmt.Errorf("reading kubectl's list of pods: %w", err)
	}
	found := map[string]podState{}
	for _, p := range list.Items {
		found[p.Metadata.Name] = p
	}
	return found, nil
}

// awaitPods calls running for each pod as soon as it runs, since a pod waits only briefly for its agent.
func (k Kube) awaitPods(ctx context.Context, names []string, running func(podState)) error {
	waiting := names
	for deadline := time.Now().Add(k.StartTimeout); ; time.Sleep(pollInterval) {
		states, err := k.pods(ctx, names)
		if err != nil {
			return fmt.Errorf("waiting for the pods: %w", err)
		}
		var still []string
		for _, name := range waiting {
			state, exists := states[name]
			switch runs, why, hopeless := state.progress(); {
			case !exists:
				return fmt.Errorf("pod %s was deleted before it ran", name)
			case runs:
				running(state)
			case hopeless:
				return fmt.Errorf("pod %s cannot start: %s", name, why)
			case time.Now().After(deadline):
				return fmt.Errorf("pod %s did not start within %s (--kube-timeout): %s", name, k.StartTimeout, why)
			default:
				still = append(still, name)
			}
		}
		if waiting = still; len(waiting) == 0 {
			return nil
		}
	}
}

// remove deletes the pods, and waits a while for them to go. One on a node that is out of reach goes only later.
func (k Kube) remove(names []string) error {
	ctx := context.Background()
	args := append([]string{"delete", "pods", "--ignore-not-found", "--wait=false"}, names...)
	if _, err := ask(ctx, k.command(args...), nil); err != nil {
		return errors.Join(fmt.Errorf("deleting the pods: %w", err),
			errors.New("they end by themselves; remove them with `kubectl delete pods -l app.kubernetes.io/name=raftbench`"))
	}
	for deadline := time.Now().Add(15 * time.Second); time.Now().Before(deadline); time.Sleep(pollInterval) {
		if left, err := k.pods(ctx, names); err != nil || len(left) == 0 {
			break
		}
	}
	return nil
}
