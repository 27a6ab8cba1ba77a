package suite

import (
	"cmp"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/raftbench/raftbench/internal/workloads"
)

// workload is an entry of workloads, read.
type workload struct {
	workloads.Spec
	file    string // absolute, if it has one
	written value  // for the effective suite
}

var (
	shapeFields = []string{"mix", "distribution", "exponent", "hot_keys", "hot_ops", "key_size", "key_order", "scan_length"}
	entryFields = append([]string{"name", "file", "properties", "keys", "value_size"}, shapeFields...)
)

func kindNames() []string {
	var names []string
	for k := range workloads.Kind(workloads.NumKinds) {
		names = append(names, k.String())
	}
	return names
}

func (l *loader) readWorkloads() []workload {
	var all []workload
	items := l.axis("workloads")
	for _, item := range items {
		if all = append(all, l.readWorkload(item)); l.err != nil {
			return nil
		}
		l.warnings = append(l.warnings, all[len(all)-1].Warnings...)
	}
	sharing := map[string]int{}
	for _, w := range all {
		sharing[w.Name]++
	}
	for i := range all {
		if w := &all[i]; sharing[w.Name] > 1 && w.file != "" && !items[i].fields["name"].isSet() {
			w.Name = filepath.Base(filepath.Dir(w.file)) + "/" + w.Name
		}
		if slices.ContainsFunc(all[:i], func(other workload) bool { return other.Name == all[i].Name }) {
			l.failf(items[i], "two workloads are called %q: give one another name", all[i].Name)
		}
	}
	if p := l.user["properties"]; len(p.items()) > 0 && !slices.ContainsFunc(all, func(w workload) bool { return w.YCSB }) {
		l.failf(p, "changes YCSB workloads, and there is none here; --keys and --value-size change the others")
	}
	if keys := l.user["keys"]; keys.isSet() && !slices.ContainsFunc(all, func(w workload) bool { return w.Trace == nil }) {
		// A flag or a variable may be meant for many suites, so that is only a warning.
		if keys.rank == fromFile && !keys.migrated && l.user["workloads"].rank == fromFile || keys.swept {
			l.failf(keys, "has no effect on a trace, which has its own keys")
		}
		l.warnings = append(l.warnings, keys.origin+" has no effect on a trace, which has its own keys")
		delete(l.user, "keys")
	}
	return all
}

func (l *loader) readWorkload(item value) workload {
	if item.isText() {
		w := l.openWorkload(item, value{})
		w.written = value{text: cmp.Or(w.file, w.Name)}
		return w
	}
	var w workload
	fields := l.fields(item, entryFields...)
	name, file := fields["name"], fields["file"]
	switch {
	case l.err != nil:
	case !name.isSet() && !file.isSet():
		l.failf(item, "needs a name, or a file")
	case file.isSet():
		w = l.openWorkload(file, fields["properties"])
	case fields["mix"].isSet():
		w.Spec = workloads.New(name.text, workloads.Mix{})
	default:
		w = l.openWorkload(name, fields["properties"])
	}
	if p := fields["properties"]; len(p.items()) > 0 && !w.YCSB {
		l.failf(p, "only a YCSB workload has properties")
	}
	w.written = value{fields: maps.Clone(fields)}
	if name.isSet() {
		w.Name = l.name(name)
	}
	if w.file != "" {
		w.written.fields["file"] = value{text: w.file}
	}
	if l.err == nil {
		l.reshape(&w.Spec, fields)
		l.fail(item, w.Validate())
	}
	if w.Mix[workloads.Scan] == 0 {
		delete(w.written.fields, "scan_length") // which only format 1 lets pass
	}
	return w
}

func (l *loader) openWorkload(source, own value) workload {
	var properties []string
	for _, p := range slices.Concat(own.items(), l.user["properties"].items()) {
		if !p.isText() {
			l.failf(p, "takes a list of key=value, such as [recordcount=1000]")
		}
		properties = append(properties, p.text)
	}
	var w workload
	target := l.text(source)
	builtin := slices.ContainsFunc(workloads.Builtins(), func(b workloads.Builtin) bool { return strings.EqualFold(b.Name, target) })
	if !builtin && (exists(source.path()) || strings.ContainsAny(target, "./")) {
		target = source.path()
	} else if !builtin && source.dir != "" && exists(target) {
		l.failf(source, "there is no %s: paths start from the suite file's folder", source.path())
	}
	if l.err != nil {
		return w
	}
	var err error
	if w.Spec, err = workloads.Open(target, properties...); err == nil && !builtin {
		w.file, err = filepath.Abs(target)
	}
	l.fail(source, err)
	return w
}

// reshape applies the fields of an entry to the workload that it starts from.
func (r *reader) reshape(s *workloads.Spec, fields map[string]value) {
	if v := fields["value_size"]; v.isSet() {
		s.Values = r.sizes(v, func(v value) int { return int(r.bytes(v, workloads.MaxValueSize)) })
	}
	if s.Trace != nil {
		for _, name := range append([]string{"keys"}, shapeFields...) {
			if fields[name].isSet() {
				r.failf(fields[name], "a trace decides this itself")
			}
		}
		return
	}
	if v := fields["keys"]; v.isSet() {
		*s = s.WithRecords(r.whole(v, 0, maxCount))
	}
	if v := fields["mix"]; v.isSet() {
		s.Mix = r.mix(v)
	}
	if v := fields["scan_length"]; v.isSet() {
		s.Scans = r.sizes(v, func(v value) int { return int(r.whole(v, 1, math.MaxInt32)) })
		if s.Mix[workloads.Scan] == 0 && !v.migrated {
			r.failf(v, "has no effect, as the mix has no scans")
		}
	}
	r.distribution(s, fields)
	if v := fields["key_order"]; v.isSet() {
		s.Keys.Hashed = r.choice(v, "ordered", "hashed") == "hashed"
	}
	if v := fields["key_size"]; v.isSet() {
		size := int(r.bytes(v, workloads.MaxKeySize))
		s.Keys.Digits = size - len(s.Keys.Prefix)
		loaded := *s
		if loaded.Mix = (workloads.Mix{workloads.Read: 1}); r.err == nil && loaded.Describe().MaxKeySize > size {
			r.failf(v, "%d bytes cannot name these keys: the least is %d", size, loaded.Describe().MaxKeySize)
		}
	}
}

func (r *reader) mix(v value) workloads.Mix {
	var mix workloads.Mix
	weights, percents := r.fields(v, kindNames()...), 0
	for k, name := range kindNames() {
		if weight := weights[name]; weight.isSet() {
			mix[k] = r.share(weight)
			percents += strings.Count(weight.text, "%")
		} else if weight.empty && !weight.migrated {
			r.failf(weight, "has no weight")
		}
	}
	if percents > 0 && percents < len(weights) {
		r.failf(v, "write every weight with %%, or none")
	}
	return mix
}

func (r *reader) distribution(s *workloads.Spec, fields map[string]value) {
	d := &s.Choice
	if v := fields["distribution"]; v.isSet() {
		*d = workloads.Distribution{Name: strings.ToLower(r.text(v))}
		switch d.Name {
		case "zipf":
			d.Exponent = 0.99
		case "hotspot", "exponential":
			d.HotKeys, d.HotOps = 0.2, 0.8
		}
	}
	if total := sum(s.Mix[:]); d.Name == "zipfian" && total > 0 && (fields["distribution"].isSet() || fields["mix"].isSet()) {
		d.Spare = int64(2 * float64(s.Records) * s.Mix[workloads.Insert] / total) // as in YCSB's own workloads
	}
	if v := fields["exponent"]; v.isSet() {
		if d.Exponent = r.number(v); d.Name != "zipf" {
			r.failf(v, "goes with the distribution zipf, not %s (zipfian is YCSB's, fixed at 0.99)", d.Name)
		}
	}
	hot := func(v value, share *float64) {
		if v.isSet() {
			if *share = r.share(v); d.Name != "hotspot" && d.Name != "exponential" {
				r.failf(v, "goes with the distributions hotspot and exponential, not %s", d.Name)
			}
		}
	}
	hot(fields["hot_keys"], &d.HotKeys)
	hot(fields["hot_ops"], &d.HotOps)
}

func sum(numbers []float64) (total float64) {
	for _, n := range numbers {
		total += n
	}
	return total
}

// sizes reads one size, a range {min, max, distribution}, or a list of {size, weight}.
func (r *reader) sizes(v value, size func(value) int) workloads.Sizes {
	need := func(of value, name string) value {
		if !of.fields[name].isSet() {
			r.failf(of, "needs %s", name)
		}
		return of.fields[name]
	}
	switch {
	case v.isText():
		return workloads.Sizes{Shape: "constant", Max: size(v)}
	case v.fields != nil:
		shape := "uniform"
		if name := r.fields(v, "distribution", "min", "max")["distribution"]; name.isSet() {
			shape = r.choice(name, "uniform", "zipfian")
		}
		return workloads.Sizes{Shape: shape, Min: size(need(v, "min")), Max: size(need(v, "max"))}
	}
	z := workloads.Sizes{Shape: "histogram"}
	for _, item := range v.list {
		r.fields(item, "size", "weight")
		z.Histogram = append(z.Histogram, workloads.Bucket{Size: size(need(item, "size")), Weight: r.number(need(item, "weight"))})
	}
	if len(z.Histogram) == 0 {
		r.failf(v, "the list is empty")
	}
	return z
}

// sized returns the workload under each combination of keys and value_size.
func (l *loader) sized(w workload) []*workloads.Spec {
	var all []*workloads.Spec
	keyCounts := l.axis("keys")
	if w.Trace != nil && keyCounts[0].isSet() {
		l.warnings = append(l.warnings, keyCounts[0].origin+" has no effect on the trace "+w.Name+", which has its own keys")
		keyCounts = []value{{}}
	}
	for _, keys := range keyCounts {
		for _, size := range l.axis("value_size") {
			spec := w.Spec
			if size.isSet() {
				spec = spec.WithValueSize(int(l.bytes(size, workloads.MaxValueSize)))
			}
			if keys.isSet() {
				spec = spec.WithRecords(l.whole(keys, 0, maxCount))
				l.fail(keys, spec.Validate())
			}
			all = append(all, &spec)
		}
	}
	return all
}
