package backends

import (
	"fmt"
	"strconv"
)

// Option is one knob of a backend, set with --option BACKEND.NAME=VALUE.
type Option struct {
	Name    string // snake_case
	Kind    OptionKind
	Default string
	Choices []string // if not empty, the only values allowed
	Help    string
	Flag    string // if set, a command-line flag of this name sets it too
	Secret  bool   // never written to results or logs
	// Min and Max bound an IntOption or a BytesOption. A Max of 0 is no upper bound. The default is always allowed.
	Min, Max int64
	// Command marks an option that names a program to run, or that is passed to one. A suite file can set it only
	// with --allow-commands, since result folders get passed around.
	Command bool
	// Path marks an option that names a file. It reaches the adapter as an absolute path, taken from the suite file's
	// folder. A Command with no slash in it is left to be found in PATH.
	Path bool
}

// OptionKind is the type that an option's value is checked against before a run starts.
type OptionKind int

// The kinds of option.
const (
	TextOption OptionKind = iota
	BoolOption
	IntOption   // a whole number, not negative
	BytesOption // a size such as 16MiB; it reaches the adapter as a whole number of bytes
)

// Options holds a checked value for every option of a Factory.
type Options map[string]string

// Bool returns the value of a BoolOption.
func (o Options) Bool(name string) bool { return o[name] == "true" }

// Int returns the value of an IntOption or a BytesOption.
func (o Options) Int(name string) int {
	n, _ := strconv.Atoi(o[name]) // checked before the run
	return n
}

// Defaults returns every option at its default. The default of a BytesOption is written as a whole number.
func (f Factory) Defaults() Options {
	o := make(Options, len(f.Options))
	for _, opt := range f.Options {
		o[opt.Name] = opt.Default
	}
	return o
}

// CheckBounds refuses a number outside its option's Min and Max. A run has done that already; Open calls it for the
// sake of programs that open a backend themselves.
func (f Factory) CheckBounds(o Options) error {
	for _, opt := range f.Options {
		switch n := int64(o.Int(opt.Name)); {
		case o[opt.Name] == opt.Default:
		case n < opt.Min:
			return fmt.Errorf("option %s must be at least %d, not %d", opt.Name, opt.Min, n)
		case opt.Max > 0 && n > opt.Max:
			return fmt.Errorf("option %s must be at most %d, not %d", opt.Name, opt.Max, n)
		}
	}
	return nil
}
