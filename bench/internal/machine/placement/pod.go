package placement

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"fmt"
	"net/netip"
	"strings"
	"text/template"
)

// podSocket is where a pod's main process waits for its agent. The name is abstract, and so private to the pod.
const podSocket = "@raftbench-agent"

//go:embed pod.json.tmpl
var podText string

var podTemplate = template.Must(template.New("pod").Funcs(template.FuncMap{
	"json": func(value any) (string, error) {
		text, err := json.Marshal(value)
		return string(text), err
	},
}).Parse(podText))

// pod is one agent's pod, as podTemplate wants it.
type pod struct {
	Kube
	Run, Role, Name string
	DataDir, Socket string
	Resources       map[string]string
}

// planPods returns the pods of a run, those for nodes first.
func planPods(config Config, run string) []pod {
	base := pod{Kube: config.Kube, Run: run, DataDir: cmp.Or(config.DataDir, "/data"), Socket: podSocket, Resources: map[string]string{}}
	for resource, amount := range map[string]string{"cpu": base.CPU, "memory": base.Memory} {
		if amount != "" {
			base.Resources[resource] = amount
		}
	}
	var pods []pod
	add := func(role string, count int) {
		for i := range count {
			base.Role, base.Name = role, fmt.Sprintf("%s-%s-%d", run, role, i+1)
			pods = append(pods, base)
		}
	}
	add("node", cmp.Or(base.NodePods, config.Replicas, 3))
	add("driver", base.DriverPods)
	return pods
}

// podState is the part of a Pod object that says whether it can be used.
type podState struct {
	Metadata struct{ Name string }
	Status   struct {
		Phase, Message    string
		PodIP             netip.Addr
		Conditions        []struct{ Status, Message string }
		ContainerStatuses []struct {
			Name  string
			State struct{ Waiting, Running, Terminated *containerState }
		}
	}
}

type containerState struct{ Reason, Message string }

// progress tells whether the pod runs; if not, why; and whether waiting is of any use.
func (p podState) progress() (running bool, why string, hopeless bool) {
	why, hopeless = cmp.Or(p.Status.Message, p.Status.Phase), p.Status.Phase == "Failed" || p.Status.Phase == "Succeeded"
	for _, c := range p.Status.Conditions {
		if c.Status == "False" && p.Status.Message == "" {
			why = cmp.Or(c.Message, why)
		}
	}
	for _, c := range p.Status.ContainerStatuses {
		if c.Name != "agent" { // the cluster may have added one
			continue
		}
		if c.State.Running != nil {
			return p.Status.PodIP.IsValid(), "it has no address yet", false
		}
		if state := cmp.Or(c.State.Terminated, c.State.Waiting); state != nil {
			why = strings.TrimSpace(state.Reason + " " + state.Message)
			hopeless = hopeless || c.State.Terminated != nil || stuck[state.Reason]
		}
	}
	return false, why, hopeless
}

var stuck = map[string]bool{
	"ImagePullBackOff": true, "ErrImageNeverPull": true, "InvalidImageName": true,
	"CreateContainerConfigError": true, "CreateContainerError": true,
}
