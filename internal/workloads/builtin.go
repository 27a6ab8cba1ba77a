package workloads

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/raftbench/raftbench/internal/suggest"
	"github.com/raftbench/raftbench/internal/workloads/internal/props"
	"github.com/raftbench/raftbench/internal/workloads/internal/trace"
)

const defaultValueSize = 256

// Builtin names a workload that needs no file.
type Builtin struct {
	Name    string `json:"name"`
	Summary string `json:"summary"`
}

var builtins = []struct {
	Builtin
	mix  Mix
	ycsb string // properties, in place of mix
}{
	{Builtin{"write", "Updates only, uniform over 10,000 keys of 256 B"}, Mix{Update: 1}, ""},
	{Builtin{"read", "Linearizable reads only, over the same keys"}, Mix{Read: 1}, ""},
	{Builtin{"mixed", "Half reads and half updates, over the same keys"}, Mix{Read: 1, Update: 1}, ""},
	{Builtin{"cas", "A read, then a swap against what it saw, over the same keys"}, Mix{CAS: 1}, ""},
	{Builtin{"ycsb-a", "YCSB A: 50% reads, 50% updates, zipfian over 1,000 records of 1,000 B"}, Mix{},
		"readproportion=0.5 updateproportion=0.5"},
	{Builtin{"ycsb-b", "YCSB B: 95% reads, 5% updates"}, Mix{}, "readproportion=0.95 updateproportion=0.05"},
	{Builtin{"ycsb-c", "YCSB C: reads only"}, Mix{}, "readproportion=1"},
	{Builtin{"ycsb-d", "YCSB D: 95% reads, mostly of the newest records, 5% inserts"}, Mix{},
		"readproportion=0.95 insertproportion=0.05 requestdistribution=latest"},
	{Builtin{"ycsb-e", "YCSB E: 95% scans of up to 100 records, 5% inserts"}, Mix{},
		"readproportion=0 scanproportion=0.95 insertproportion=0.05 maxscanlength=100"},
	{Builtin{"ycsb-f", "YCSB F: 50% reads, 50% read-modify-writes"}, Mix{},
		"readproportion=0.5 readmodifywriteproportion=0.5"},
}

// Builtins lists the built-in workloads.
func Builtins() []Builtin {
	list := make([]Builtin, len(builtins))
	for i, b := range builtins {
		list[i] = b.Builtin
	}
	return list
}

// New returns a mix that is uniform over 10,000 keys of 8 bytes, with values of 256 bytes and scans of up to 100.
func New(name string, mix Mix) Spec {
	return Spec{
		Name: name, Records: 10000, Mix: mix, Keys: Keys{Prefix: "k", Digits: 7}, Choice: Distribution{Name: uniform},
		Values: fixed(defaultValueSize), Scans: Sizes{Shape: uniform, Min: 1, Max: 100},
	}
}

// Open returns the built-in workload of that name, or else reads the YCSB file or trace at that path. Properties are
// YCSB's key=value overrides, and change only YCSB workloads. A trace is read through once, to check and count it.
func Open(nameOrPath string, properties ...string) (Spec, error) {
	var names []string
	for _, b := range builtins {
		switch {
		case !strings.EqualFold(b.Name, nameOrPath):
			names = append(names, b.Name)
		case b.ycsb == "":
			return New(b.Name, b.mix), nil
		default:
			return builtinYCSB(b.Name, b.ycsb, properties)
		}
	}
	switch info, err := os.Stat(nameOrPath); {
	case errors.Is(err, fs.ErrNotExist) && !strings.ContainsAny(nameOrPath, "./"):
		return Spec{}, fmt.Errorf("workload %q is neither a file nor built in: %s", nameOrPath, suggest.Hint(nameOrPath, names))
	case err != nil:
		return Spec{}, fmt.Errorf("reading a workload: %w", err)
	case !info.Mode().IsRegular():
		return Spec{}, fmt.Errorf("%s is a folder, pipe or device: a workload must be a file", nameOrPath)
	}
	return openFile(nameOrPath, properties)
}

func openFile(path string, properties []string) (Spec, error) {
	name := filepath.Base(path)
	for _, ext := range []string{".gz", ".zst", ".zstd", ".csv", ".tsv", ".txt", ".properties"} {
		if strings.EqualFold(filepath.Ext(name), ext) && len(name) > len(ext) {
			name = name[:len(name)-len(ext)]
		}
	}
	if trace.Is(path) {
		return analyzeTrace(name, path)
	}
	set, err := props.Read(path)
	if err != nil {
		return Spec{}, err
	}
	if !slices.ContainsFunc(coreKeys, set.Has) {
		return Spec{}, fmt.Errorf("%s: neither a YCSB file, which has lines such as recordcount=1000, nor a trace, which has a header such as time_s,op,key,size", path)
	}
	if err := set.Override(properties); err != nil {
		return Spec{}, err
	}
	spec, err := fromYCSB(name, set)
	if spec.Requested.Clients == 0 {
		spec.Requested.Clients = 1 // YCSB's default
	}
	return spec, err
}

func builtinYCSB(name, own string, properties []string) (Spec, error) {
	set := props.New(name)
	common := "recordcount=1000 updateproportion=0 requestdistribution=zipfian "
	if err := set.Override(append(strings.Fields(common+own), properties...)); err != nil {
		return Spec{}, err
	}
	spec, err := fromYCSB(name, set)
	if spec.Requested.Operations == 0 && spec.Choice.Name == zipfian {
		// YCSB's own files plan as many operations as they have records.
		spec.Choice.Spare = int64(2 * float64(spec.Records) * spec.Mix.shares()[Insert])
	}
	return spec, err
}
