package workloads

import (
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestPublicYCSBFiles(t *testing.T) {
	refusals := map[string][]string{
		"refuse/goycsb-pr138-unknown-distribution": {"unknown-distribution:96:", "normaldisb"},
		"refuse/rest-workload-class":               {"rest-workload-class:26:", "RestWorkload"},
	}
	rows := answers(t, "ycsb", "expected.tsv")
	if files := must(filepath.Glob(corpus(t, "ycsb", "*", "*"))); len(files) != len(rows) {
		t.Errorf("%d files, and answers for %d", len(files), len(rows))
	}
	for _, want := range rows {
		t.Run(want["file"], func(t *testing.T) {
			s, err := Open(corpus(t, "ycsb", want["file"]))
			if parts, ok := refusals[want["file"]]; ok {
				wantError(t, err, parts...)
				return
			}
			d := must(s, err)
			described := d.Describe()
			for column, got := range map[string]float64{
				"recordcount": float64(described.Records), "operationcount": float64(described.Operations),
				"read": described.Mix["read"], "update": described.Mix["update"], "insert": described.Mix["insert"],
				"scan": described.Mix["scan"], "rmw": described.Mix["rmw"],
				"weight_sum": s.Mix[Read] + s.Mix[Update] + s.Mix[Insert] + s.Mix[Scan] + s.Mix[RMW] + s.Mix[Delete],
				"fieldcount": float64(s.Values.Fields), "fieldlength": float64(s.Values.Max), "maxscanlength": float64(s.Scans.Max),
			} {
				if math.Abs(got-want.number(column)) > 1e-9 {
					t.Errorf("%s = %v, want %s", column, got, want[column])
				}
			}
			for column, got := range map[string]string{
				"requestdistribution": described.Distribution, "fieldlengthdistribution": s.Values.Shape,
				"scanlengthdistribution": s.Scans.Shape, "insertorder": map[bool]string{true: "hashed", false: "ordered"}[s.Keys.Hashed],
			} {
				if got != want[column] {
					t.Errorf("%s = %s, want %s", column, got, want[column])
				}
			}
		})
	}
}

func TestBuiltinsAreYCSBsOwnFilesWithoutLimits(t *testing.T) {
	for _, letter := range "abcdef" {
		builtin, own := must(Open("ycsb-"+string(letter))), must(Open(corpus(t, "ycsb", "core", "workload"+string(letter))))
		if own.Name, own.Requested = builtin.Name, (Requested{}); !reflect.DeepEqual(builtin, own) {
			t.Errorf("built in %+v\nfrom the file %+v", builtin, own)
		}
	}
}

func TestKeyNamesAreYCSBs(t *testing.T) {
	for _, want := range answers(t, "ycsb", "keys.tsv") {
		s := must(Open("ycsb-a", "recordcount=2000000", "insertstart="+want["keynum"]))
		if got := take(t, s.Load, 1, 1)[0].Key; got != want["java_ycsb_key"] {
			t.Errorf("key %s is %s, want %s", want["keynum"], got, want["java_ycsb_key"])
		}
	}
}

func TestHottestKeysAreYCSBs(t *testing.T) {
	const draws = 200000
	for _, want := range answers(t, "ycsb", "zipfian.tsv") {
		s := must(Open("ycsb-c", "recordcount="+want["recordcount"]))
		counts, hottest := map[string]float64{}, ""
		for _, op := range take(t, s.Run, 1, draws) {
			if counts[op.Key]++; counts[op.Key] > counts[hottest] {
				hottest = op.Key
			}
		}
		names := newNamer(s.Keys)
		first, second := counts[hottest]/draws, counts[string(names.key(int64(want.number("second_keynum"))))]/draws
		if hottest != want["hottest_key"] || math.Abs(first-want.number("share")) > 0.0015 || math.Abs(second-want.number("second_share")) > 0.0015 {
			t.Errorf("%s has %.4f and the second %.4f, want %v", hottest, first, second, want)
		}
	}
}

const cleanYCSB = "# café\nworkload=core\nrecordcount=50\nreadproportion=0.5\nupdateproportion=0.5\nrequestdistribution=latest\n"

func TestYCSBFilesAsPeopleSaveThem(t *testing.T) {
	want := must(Open(file(t, "w", cleanYCSB)))
	for name, text := range map[string]string{
		"CRLF":         strings.ReplaceAll(cleanYCSB, "\n", "\r\n"),
		"CR":           strings.ReplaceAll(cleanYCSB, "\n", "\r"),
		"mark":         "\ufeff" + strings.TrimPrefix(cleanYCSB, "# café\n"),
		"UTF-16":       utf16(cleanYCSB),
		"ISO-8859-1":   strings.ReplaceAll(cleanYCSB, "é", "\xe9"),
		"upper case":   strings.ToUpper(cleanYCSB),
		"blanks":       strings.NewReplacer("=", " =\t", "\n", "  \n\n  ").Replace(cleanYCSB),
		"colons":       strings.ReplaceAll(cleanYCSB, "=", ": "),
		"tabs":         strings.ReplaceAll(cleanYCSB, "=", "\t"),
		"continued":    strings.ReplaceAll(cleanYCSB, "latest", "lat\\\r\n   est"),
		"last wins":    "recordcount=7\n" + cleanYCSB,
		"like a trace": "# op key size\n! for each op a key\n" + cleanYCSB,
	} {
		if got, err := Open(file(t, "w", text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestBadYCSBFiles(t *testing.T) {
	for line, parts := range map[string][]string{
		"recordcount=1,000":                    {"w:7: recordcount", "not a whole number"},
		"recordcount=10 # ten":                 {"w:7:", "line of its own"},
		"readproportion=0,5":                   {"w:7: readproportion", "not a number"},
		"scanproportion=-1":                    {"w:7:", "negative"},
		"requestdistribution=zipfan":           {"w:7:", `did you mean "zipfian"`},
		"insertstart=40\ninsertcount=20":       {"w:8: insertcount", "1 to 10"},
		"readproportion=0\nupdateproportion=0": {"w:7:", "every proportion is 0"},
		"fieldlength=419431":                   {"w:", "4 MiB"},
		"zeropadding=4093":                     {"w:", "4 KiB"},
		"fieldlengthdistribution=histogram":    {"fieldlengthhistogram", "hist.txt"},
		"=1":                                   {"w:7:", "key=value"},
		strings.Repeat("#", 1<<20):             {"limit of 1.0 MiB"},
	} {
		_, err := Open(file(t, "w", cleanYCSB+line))
		wantError(t, err, parts...)
	}
	_, err := Open(file(t, "w", strings.ReplaceAll(cleanYCSB, "=", ";")))
	wantError(t, err, "neither a YCSB file", "recordcount=")
}

func TestIgnoredKeysGetOneWarning(t *testing.T) {
	s := must(Open(file(t, "w", cleanYCSB+"deleteproportion=1\nfieldlenght=5\nwriteallfields=false\nreadallfields=TRUE\n")))
	if !slices.Equal(s.Ignored, []string{"deleteproportion", "fieldlenght", "writeallfields"}) || s.Mix[Delete] != 0 {
		t.Errorf("ignored %q, mix %v", s.Ignored, s.Mix)
	}
	if len(s.Warnings) != 1 || !strings.Contains(s.Warnings[0], `did you mean "fieldlength"`) {
		t.Errorf("warnings %q", s.Warnings)
	}
}

func TestYCSBDefaultsAndOverrides(t *testing.T) {
	s := must(Open(file(t, "w", "workload=core\nrecordcount=5\nreadproportion=1\ntarget=200"), "recordcount=100", "insertorder=ordered",
		"zeropadding=4", "insertstart=10", "insertcount=2", "insertproportion=1.05"))
	if d := s.Describe(); math.Abs(d.Mix["update"]-0.05/2.1) > 1e-12 || s.Requested != (Requested{Clients: 1, Rate: 200}) {
		t.Errorf("mix %v, asks %+v", d.Mix, s.Requested)
	}
	if got := take(t, s.Load, 1, 9); !slices.Equal(got, []drawn{{Insert, "user0010", 1000, 0}, {Insert, "user0011", 1000, 0}}) {
		t.Errorf("loads %v", got)
	}
	ops := take(t, s.Run, 1, 50)
	if first := ops[slices.IndexFunc(ops, func(op drawn) bool { return op.Kind == Insert })]; first.Key != "user0100" {
		t.Errorf("the first insert is %s", first.Key)
	}
}

func TestFieldLengthHistogramLiesBesideTheFile(t *testing.T) {
	path := file(t, "w", cleanYCSB+"fieldlengthdistribution=histogram\nfieldcount=2")
	if err := os.WriteFile(filepath.Join(filepath.Dir(path), "hist.txt"), []byte("BlockSize\t10\r\n0\t3\r\n1\t0\r\n4\t1\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	s := must(Open(path))
	if d := s.Describe(); d.MeanValueSize != 40 || d.MaxValueSize != 100 {
		t.Errorf("got %+v", d)
	}
}

// Work that grew with the record count would not end here.
func TestHugeTablesCostNothing(t *testing.T) {
	for _, name := range []string{zipfian, latest, exponential} {
		s := must(Open("ycsb-d", "recordcount=1000000000000", "requestdistribution="+name))
		if s.Describe().Records != 1e12 || len(take(t, s.Run, 1, 100)) != 100 {
			t.Errorf("%s: %+v", name, s.Describe())
		}
	}
}

func TestAFileWithNoClassIsACoreWorkload(t *testing.T) {
	spec, err := Open(file(t, "no-class.properties", "recordcount=40\noperationcount=20\nreadproportion=0.7\nupdateproportion=0.3\n"))
	if err != nil || spec.Records != 40 || spec.Mix != (Mix{Read: 0.7, Update: 0.3}) || len(spec.Warnings) > 0 {
		t.Errorf("got %+v, %v", spec, err)
	}
}

func TestDescribeSaysThatYCSBUpdatesOneField(t *testing.T) {
	for arguments, want := range map[string]string{
		"ycsb-a": "all 10 fields of a record, 1000 bytes; YCSB's sends one, 100 bytes", "ycsb-f fieldcount=4": "all 4 fields of a record, 400 bytes",
		"ycsb-a writeallfields=true": "", "ycsb-a fieldcount=1": "", "ycsb-c": "", "mixed": "",
	} {
		words := strings.Fields(arguments)
		spec := must(Open(words[0], words[1:]...))
		if got := strings.Join(spec.Describe().Differences, ""); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", arguments, got, want)
		}
	}
}
