package suite

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/raftbench/raftbench/bench/internal/trial/fault"
	"github.com/raftbench/raftbench/internal/workloads"
)

// work describes the settings that decide what a trial does. Two trials get equal texts exactly when they do the same work.
func (t *Trial) work(faults []fault.Spec) map[string]string {
	m := Definition(t.Workload)
	if t.Duration > 0 {
		m["duration"] = t.Duration.String()
	}
	if t.Operations > 0 {
		m["operations"] = strconv.FormatInt(t.Operations, 10)
	}
	if t.Speed > 0 {
		m["speed"] = fmt.Sprint(t.Speed)
	}
	if t.Pace != nil {
		if m["arrival"] = "constant"; t.Pace.Poisson {
			m["arrival"] = "poisson"
		}
		if text := t.ProfileText(); text != "" {
			m["rate_profile"] = text
		}
	}
	// These two are absent at their defaults, as they are in results of format 1.
	if t.ReadsAny {
		m["reads"] = "any"
	}
	if t.TLS {
		m["tls"] = "true"
	}
	if len(faults) > 0 {
		m["faults"] = joinTexts(faults, "; ", fault.Spec.String)
	}
	if r := t.Regions; r != nil {
		m["regions.nodes"], m["regions.clients"], m["regions.table"] = strings.Join(r.Nodes, ","), strings.Join(r.Clients, ","), r.text()
	}
	return m
}

func joinTexts[T any](items []T, separator string, text func(T) string) string {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = text(item)
	}
	return strings.Join(parts, separator)
}

// Definition describes a workload, by the keys of its entry in a suite.
func Definition(s *workloads.Spec) map[string]string {
	m := map[string]string{}
	if s.Values.Shape != "" {
		m["workload.value_size"] = sizeText(s.Values)
	}
	if s.Trace != nil {
		m["workload.trace"] = fmt.Sprintf("%d requests, digest %s", s.Requested.Operations, s.Trace.Digest)
		return m
	}
	var mix []string
	for k, weight := range s.Mix {
		if weight > 0 {
			mix = append(mix, fmt.Sprintf("%s %.6g%%", workloads.Kind(k), 100*weight/sum(s.Mix[:])))
		}
	}
	m["workload.mix"], m["workload.distribution"] = strings.Join(mix, ", "), distributionText(s.Choice)
	order := "ordered"
	if s.Keys.Hashed {
		order = "hashed"
	}
	m["workload.keys"] = fmt.Sprintf("%q and %d or more digits, %s", s.Keys.Prefix, max(s.Keys.Digits, 1), order)
	if s.FirstRecord+s.Unloaded > 0 {
		m["workload.keys"] += fmt.Sprintf(", from number %d of %d", s.FirstRecord, s.FirstRecord+s.Records+s.Unloaded)
	}
	if s.Mix[workloads.Scan] > 0 {
		m["workload.scan_length"] = sizeText(s.Scans)
	}
	return m
}

func distributionText(d workloads.Distribution) string {
	switch {
	case d.Name == "zipf":
		return fmt.Sprintf("zipf, exponent %g", d.Exponent)
	case d.Name == "hotspot" || d.Name == "exponential":
		return fmt.Sprintf("%s, %.6g%% of operations on %.6g%% of keys", d.Name, 100*d.HotOps, 100*d.HotKeys)
	case d.Spare > 0:
		return fmt.Sprintf("%s, reaching %d inserted keys", d.Name, d.Spare)
	}
	return d.Name
}

func sizeText(z workloads.Sizes) string {
	var text string
	switch z.Shape {
	case "uniform", "zipfian":
		text = fmt.Sprintf("%s from %d to %d", z.Shape, z.Min, z.Max)
	case "histogram":
		text = joinTexts(z.Histogram, ", ", func(b workloads.Bucket) string { return fmt.Sprintf("%d (weight %g)", b.Size, b.Weight) })
	default:
		return strconv.Itoa(z.Max * max(z.Fields, 1))
	}
	if z.Fields > 1 {
		return fmt.Sprintf("%d fields, each %s", z.Fields, text)
	}
	return text
}

func profileText(p workloads.Profile) string {
	text := joinTexts(p.Stages, ", ", func(s workloads.Stage) string {
		if s.From == s.To {
			return fmt.Sprintf("%.6gx for %s", s.From, s.For)
		}
		return fmt.Sprintf("%.6gx to %.6gx over %s", s.From, s.To, s.For)
	})
	if p.Repeat {
		text += ", repeated"
	}
	return text
}
