package capacity

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/raftbench/raftbench/bench/internal/suite"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/internal/suggest"
)

// leastRepeats is the evidence that a search gathers, however few repeats the suite asks for.
const leastRepeats = 3

// Flags are the command's own, as they were typed.
type Flags struct {
	SLO, Conditions  []string
	Need, MTBF, MTTR string
}

// Config checks the flags against a suite. Every error is bad input.
func (typed Flags) Config(s *suite.Suite, systemOf func(suite.Trial) system.System) (cfg Config, err error) {
	cfg = Config{System: systemOf, Repeats: leastRepeats, Command: typed.arguments()}
	for _, t := range s.Trials {
		if first := s.Trials[0]; t.WorkloadName != first.WorkloadName || t.Scenario != first.Scenario ||
			t.Clients != first.Clients || t.Connections != first.Connections || t.Groups != first.Groups || t.Workload.Records != first.Workload.Records ||
			!maps.Equal(suite.Definition(t.Workload), suite.Definition(first.Workload)) {
			return cfg, errors.New("a capacity is for one load: give one value each of --workload, --scenario, --clients, --connections, --groups, --keys and --value-size")
		}
		cfg.Clusters, cfg.Repeats = append(cfg.Clusters, t), max(cfg.Repeats, t.RepeatIndex+1)
	}
	if cfg.SLO, err = typed.rules(s.Trials[0].Thresholds); err != nil {
		return cfg, err
	}
	if cfg.Conditions, err = typed.conditions(); err != nil {
		return cfg, err
	}
	if cfg.Need, err = typed.need(); err != nil {
		return cfg, err
	}
	if cfg.MTBF, err = parseSpan(typed.MTBF); err != nil {
		return cfg, fmt.Errorf("--mtbf: %w", err)
	}
	if cfg.MTTR, err = parseSpan(typed.MTTR); err != nil {
		return cfg, fmt.Errorf("--mttr: %w", err)
	}
	if searches, _, _ := Estimate(cfg); len(searches) == 0 {
		return cfg, errors.New("--condition: no backend here can be run with a node down; that takes a replicated one on 3 or more nodes")
	}
	return cfg, nil
}

// rules joins the suite's thresholds to the SLO, so that a probe cannot pass what a run would fail.
func (typed Flags) rules(thresholds []suite.Threshold) ([]suite.Threshold, error) {
	var rules []suite.Threshold
	for _, text := range typed.SLO {
		rule, err := suite.ParseThreshold(text)
		if err != nil {
			return nil, fmt.Errorf("--slo %w", err)
		}
		if strings.ContainsAny(text, ">≥") && !rule.Measures().HigherIsBetter {
			return nil, fmt.Errorf("--slo %q: an SLO is an upper limit, such as 'p99<50ms'", text)
		}
		rules = append(rules, rule)
	}
	if rules = append(rules, thresholds...); len(rules) == 0 {
		return nil, errors.New("say what must hold, such as --slo 'p99<50ms'")
	}
	return rules, nil
}

func (typed Flags) conditions() ([]Condition, error) {
	if len(typed.Conditions) == 0 {
		return conditions, nil
	}
	var chosen []Condition
	for _, name := range typed.Conditions {
		c := Condition(strings.ToLower(strings.TrimSpace(name)))
		if !slices.Contains(conditions, c) {
			return nil, suggest.Unknown("condition", name, []string{string(Healthy), string(OneDown), string(Rebuilding)})
		}
		chosen = append(chosen, c)
	}
	return chosen, nil
}

func (typed Flags) need() (float64, error) {
	if typed.Need == "" {
		return 0, nil
	}
	digits, thousands := strings.CutSuffix(strings.ToLower(strings.TrimSuffix(typed.Need, "/s")), "k")
	need, err := strconv.ParseFloat(digits, 64)
	if thousands {
		need *= 1000
	}
	if err != nil || !(need >= 1 && need <= 1e9) {
		return 0, fmt.Errorf("--need: %q is not a rate from 1 to a billion operations a second, such as 20000", typed.Need)
	}
	return need, nil
}

func (typed Flags) arguments() (args []string) {
	if len(typed.SLO) > 0 {
		args = append(args, "--slo", strings.Join(typed.SLO, ","))
	}
	if len(typed.Conditions) > 0 {
		args = append(args, "--condition", strings.Join(typed.Conditions, ","))
	}
	if typed.Need != "" {
		args = append(args, "--need", typed.Need, "--mtbf", typed.MTBF, "--mttr", typed.MTTR)
	}
	return args
}
