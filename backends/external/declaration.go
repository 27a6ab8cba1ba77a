package external

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/backends/external/internal/frame"
	"github.com/raftbench/raftbench/internal/suggest"
)

const maxDeclaration = 64 << 10

// declaration is a program's hello, checked.
type declaration struct{ frame.Declaration }

func (d declaration) can(capability string) bool { return slices.Contains(d.Capabilities, capability) }

func parseDeclaration(text []byte) (d declaration, err error) {
	if len(text) > maxDeclaration {
		return d, fmt.Errorf("it has %d bytes, and the limit is 64 KiB", len(text))
	}
	// The version is read first, since another version may have other fields.
	var head struct{ Protocol int }
	if err := json.Unmarshal(text, &head); err != nil {
		return d, fmt.Errorf("it is not the JSON expected: %w", err)
	}
	if head.Protocol != frame.Version {
		return d, fmt.Errorf("it is for protocol %d, and this raftbench speaks protocol %d", head.Protocol, frame.Version)
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&d.Declaration); err != nil {
		return d, err
	}
	return d, d.check()
}

func (d declaration) check() error {
	if d.Name == "" || d.Version == "" {
		return errors.New("it needs a name and a version")
	}
	for _, c := range d.Capabilities {
		if !slices.Contains(frame.Capabilities, c) {
			return suggest.Unknown("capability", c, frame.Capabilities)
		}
	}
	if d.can(frame.CanJoint) && !d.can(frame.CanMembership) {
		return errors.New("joint_consensus needs membership")
	}
	if _, err := path.Match(d.LogFiles, ""); err != nil {
		return fmt.Errorf("log_files: %w", err)
	}
	taken := []string{optCommand, optArgs, optHang}
	for _, o := range d.Options {
		if slices.Contains(taken, o.Name) {
			return fmt.Errorf("the option name %q is taken", o.Name)
		}
		taken = append(taken, o.Name)
		if err := checkOption(o); err != nil {
			return fmt.Errorf("option %q: %w", o.Name, err)
		}
	}
	return nil
}

var optionName = regexp.MustCompile(`^[a-z][a-z0-9_]*$`)

func checkOption(o frame.Option) error {
	kind := backends.OptionKind(slices.Index(frame.Kinds, o.Kind))
	_, notNumber := strconv.ParseUint(o.Default, 10, 63)
	switch {
	case !optionName.MatchString(o.Name) || o.Help == "":
		return errors.New("it needs a name in snake_case, and a help text")
	case kind < 0:
		return suggest.Unknown("kind", o.Kind, frame.Kinds)
	case len(o.Choices) > 0 && !slices.Contains(o.Choices, o.Default):
		return errors.New("its default is not one of its choices")
	case kind == backends.BoolOption && o.Default != "true" && o.Default != "false":
		return errors.New(`its default must be "true" or "false"`)
	case (kind == backends.IntOption || kind == backends.BytesOption) && notNumber != nil:
		return errors.New("its default must be a whole number")
	case o.Min < 0 || o.Max != 0 && o.Max < o.Min:
		return errors.New("its min and max leave no value")
	}
	return nil
}

func (d declaration) options() (options []backends.Option) {
	for _, o := range d.Options {
		kind := backends.OptionKind(slices.Index(frame.Kinds, o.Kind))
		options = append(options, backends.Option{
			Name: o.Name, Kind: kind, Default: o.Default, Help: o.Help, Choices: o.Choices, Min: o.Min, Max: o.Max,
			Command: kind == backends.TextOption && len(o.Choices) == 0, // free text can mean anything to a program
		})
	}
	return options
}
