package workloads

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/raftbench/raftbench/internal/suggest"
	"github.com/raftbench/raftbench/internal/textfile"
	"github.com/raftbench/raftbench/internal/workloads/internal/props"
)

var coreClasses = []string{"site.ycsb.workloads.CoreWorkload", "com.yahoo.ycsb.workloads.CoreWorkload", "core"}

// coreKeys tell a YCSB file from any other text, most of which is valid as Java properties.
var coreKeys = strings.Fields("workload recordcount operationcount readproportion updateproportion insertproportion scanproportion " +
	"readmodifywriteproportion requestdistribution")

// ycsbReader builds a Spec from the properties of YCSB's core workload, with YCSB's defaults.
type ycsbReader struct {
	*props.Set
	spec Spec
}

func fromYCSB(name string, set *props.Set) (Spec, error) {
	class := set.Text("workload", "core") // as in go-ycsb; Java YCSB has no default
	if !slices.ContainsFunc(coreClasses, func(c string) bool { return strings.EqualFold(c, class) }) {
		set.Fail("workload", fmt.Errorf("%.80q is not YCSB's core workload, the only class supported: %s", class, strings.Join(coreClasses, ", ")))
	}
	y := ycsbReader{set, Spec{Name: name, YCSB: true}}
	y.table()
	y.load()
	y.mix()
	y.choice()
	y.sizes()
	if err := set.Err(); err != nil {
		return Spec{}, err
	}
	y.ignored()
	if err := y.spec.Validate(); err != nil {
		return Spec{}, fmt.Errorf("%s: %w", set.Source, err)
	}
	return y.spec, nil
}

func (y *ycsbReader) warn(key, text string) {
	y.spec.Warnings = append(y.spec.Warnings, fmt.Sprintf("%s: %s %s", y.Origin(key), key, text))
}

func (y *ycsbReader) table() {
	records := y.Int("recordcount", 0, 0, maxRecords)
	if records == 0 {
		records = math.MaxInt32
		y.warn("recordcount", "is 0 or missing, which YCSB takes as 2,147,483,647 records")
	}
	first := y.Int("insertstart", 0, 0, records-1)
	loaded := y.Int("insertcount", records-first, 1, records-first)
	y.spec.FirstRecord, y.spec.Records, y.spec.Unloaded = first, loaded, records-first-loaded

	order := strings.ToLower(y.Text("insertorder", "hashed"))
	if order != "hashed" && order != "ordered" {
		y.warn("insertorder", fmt.Sprintf("is %.40q, which YCSB takes as ordered", order))
	}
	y.spec.Keys = Keys{
		Prefix: y.Text("keyprefix", "user"),
		Digits: int(y.Int("zeropadding", 1, 0, math.MaxInt32)),
		Hashed: order == "hashed",
	}
}

func (y *ycsbReader) load() {
	y.spec.Requested = Requested{
		Operations: y.Int("operationcount", 0, 0, math.MaxInt64),
		Duration:   time.Duration(y.Int("maxexecutiontime", 0, 0, math.MaxInt32)) * time.Second,
		Clients:    int(y.Int("threadcount", 0, 1, math.MaxInt32)),
		Rate:       y.Float("target", 0),
	}
}

func (y *ycsbReader) mix() {
	y.spec.Mix = Mix{
		Read:   y.Float("readproportion", 0.95),
		Update: y.Float("updateproportion", 0.05),
		Insert: y.Float("insertproportion", 0),
		Scan:   y.Float("scanproportion", 0),
		RMW:    y.Float("readmodifywriteproportion", 0),
	}
	if y.spec.Mix == (Mix{}) {
		y.Fail("readproportion", errors.New("every proportion is 0, so there is nothing to run"))
	}
}

func (y *ycsbReader) choice() {
	d := Distribution{Name: y.Choice("requestdistribution", uniform, zipfian, latest, hotspot, sequential, exponential)}
	hotKeys, hotOps := y.fraction("hotspotdatafraction", 0.2), y.fraction("hotspotopnfraction", 0.8)
	newest, percentile := y.Float("exponential.frac", 0.8571428571), y.Float("exponential.percentile", 95)
	switch d.Name {
	case hotspot:
		d.HotKeys, d.HotOps = hotKeys, hotOps
	case exponential:
		d.HotKeys, d.HotOps = newest, percentile/100
	case zipfian:
		d.Spare = int64(min(2*float64(y.spec.Requested.Operations)*y.spec.Mix[Insert], maxRecords))
	}
	y.spec.Choice = d
}

func (y *ycsbReader) fraction(key string, otherwise float64) float64 {
	if v, err := strconv.ParseFloat(y.Text(key, ""), 64); err == nil && (v < 0 || v > 1) {
		y.warn(key, "is outside 0 to 1, which YCSB takes as 0")
		return 0
	}
	return y.Float(key, otherwise)
}

func (y *ycsbReader) sizes() {
	y.spec.Scans = Sizes{
		Shape: y.Choice("scanlengthdistribution", uniform, zipfian),
		Min:   int(y.Int("minscanlength", 1, 1, math.MaxInt32)),
		Max:   int(y.Int("maxscanlength", 1000, 1, math.MaxInt32)),
	}
	values := Sizes{
		Shape:  y.Choice("fieldlengthdistribution", sizeShapes...),
		Min:    int(y.Int("minfieldlength", 1, 0, math.MaxInt32)),
		Max:    int(y.Int("fieldlength", 100, 0, math.MaxInt32)),
		Fields: int(y.Int("fieldcount", 10, 1, MaxValueSize)),
	}
	if path := y.Text("fieldlengthhistogram", "hist.txt"); values.Shape == histogram {
		if !filepath.IsAbs(path) && y.Origin("fieldlengthhistogram") != "-p" {
			path = filepath.Join(filepath.Dir(y.Source), path)
		}
		var err error
		if values.Histogram, err = readHistogram(path); err != nil {
			y.Fail("fieldlengthhistogram", err)
		}
	}
	y.spec.Values = values
}

// readHistogram reads "BlockSize n" and then lines of "bucket count". Bucket i stands for i+1 blocks.
func readHistogram(path string) ([]Bucket, error) {
	text, err := textfile.Read(path, textfile.Limit)
	if err != nil {
		return nil, err
	}
	var buckets []Bucket
	block := 0
	for i, line := range strings.Split(string(text), "\n") {
		cells := strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(textfile.Separators, r) })
		if len(cells) == 0 {
			continue
		}
		bucket, notBucket := strconv.ParseUint(cells[0], 10, 31)
		n, notNumber := strconv.ParseUint(cells[len(cells)-1], 10, 31)
		switch pair := len(cells) == 2 && notNumber == nil; {
		case pair && block == 0 && n > 0 && strings.EqualFold(cells[0], "BlockSize"):
			block = int(n)
		case !pair || block == 0 || notBucket != nil:
			return nil, fmt.Errorf("%s:%d: a histogram is the line \"BlockSize n\", then lines of \"bucket count\"", path, i+1)
		case n > 0:
			buckets = append(buckets, Bucket{Size: int(bucket+1) * block, Weight: float64(n)})
		}
	}
	return buckets, nil
}

func (y *ycsbReader) ignored() {
	// A record is one value here, read and written whole, so these two are honoured only when they are true.
	var partial []string
	for _, key := range []string{"readallfields", "writeallfields"} {
		if !strings.EqualFold(y.Text(key, "true"), "true") {
			partial = append(partial, key)
		}
	}
	if !strings.EqualFold(y.Text("writeallfields", "false"), "true") {
		y.spec.PartialUpdates = true
	}
	known, unused := y.Keys()
	y.spec.Ignored = slices.Sorted(slices.Values(append(unused, partial...)))
	if len(y.spec.Ignored) == 0 {
		return
	}
	const mostShown = 30
	var shown []string
	for _, key := range y.spec.Ignored[:min(len(y.spec.Ignored), mostShown)] {
		shown = append(shown, fmt.Sprintf("%.60q%s", key, whyIgnored(key, known)))
	}
	if more := len(y.spec.Ignored) - mostShown; more > 0 {
		shown = append(shown, fmt.Sprintf("and %d more", more))
	}
	y.spec.Warnings = append(y.spec.Warnings, fmt.Sprintf("%s: ignored, with no effect here: %s", y.Source, strings.Join(shown, ", ")))
}

func whyIgnored(key string, known []string) string {
	switch key {
	case "readallfields", "writeallfields", "readallfieldsbyname":
		return " (a record is read and written whole)"
	case "deleteproportion", "zipfianconstant":
		return " (nor does YCSB read it)"
	case "table", "maxscanrate": // real keys that merely look like others
		return ""
	}
	if near := suggest.Nearest(key, known); near != "" {
		return fmt.Sprintf(" (did you mean %q?)", near)
	}
	return ""
}
