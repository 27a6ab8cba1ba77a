package workloads

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
)

func TestPublicTraces(t *testing.T) {
	kinds := map[string]Kind{"get": Read, "gets": Read, "add": Insert, "cas": CAS, "GET": Read, "GET_LEASE": Read, "SET": Update, "SET_LEASE": Update, "DELETE": Delete}
	for _, want := range answers(t, "traces", "facts.tsv") {
		s := must(Open(corpus(t, "traces", want["file"])))
		d := s.Describe()
		for column, got := range map[string]float64{
			"rows": float64(d.Rows), "requests": float64(d.Operations), "distinct_keys": float64(d.DistinctKeys), "span_s": *d.SpanSeconds,
		} {
			if got != want.number(column) {
				t.Errorf("%s: %s = %v, want %s", want["file"], column, got, want[column])
			}
		}
		var recorded, sent Mix
		for pair := range strings.SplitSeq(want["requests_by_kind"], ",") {
			name, count, _ := strings.Cut(pair, "=")
			recorded[kinds[name]] += must(strconv.ParseFloat(count, 64))
		}
		for _, op := range take(t, s.Run, 1, 10000) {
			sent[op.Kind]++
		}
		if sent != recorded || s.Mix != recorded || *d.Skipped != 0 {
			t.Errorf("%s: sent %v, described %v, want %v", want["file"], sent, s.Mix, recorded)
		}
	}
}

const cleanTrace = "time_s,op,key,size\n10.5,get,é,\n10.75,put,b,8\n11.5,scan,c,3\n12.5,del,b,\n"

func compressed(text string, with func(io.Writer) io.WriteCloser) string {
	var out bytes.Buffer
	w := with(&out)
	must(io.WriteString(w, text))
	must(0, w.Close())
	return out.String()
}

func gzipped(text string) string {
	return compressed(text, func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) })
}

func TestTracesAsPeopleSaveThem(t *testing.T) {
	const ms = time.Millisecond
	want := []drawn{{Read, "é", 0, 0}, {Update, "b", 8, 125 * ms}, {Scan, "c", 3, 500 * ms}, {Delete, "b", 0, 1000 * ms}}
	clean := must(Open(file(t, "t.csv", cleanTrace)))
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(cleanTrace) }
	for name, text := range map[string]string{
		"clean":          cleanTrace,
		"CRLF":           replace("\n", "\r\n"),
		"CR":             replace("\n", "\r"),
		"mark":           "\ufeff" + cleanTrace,
		"UTF-16":         utf16(replace(",", "\t", "\n", "\r\n")),
		"case":           replace("time_s,op,key,size", "Time (s),OP,Key,Size", "get", "GET"),
		"blanks":         replace(",", " , "),
		"spaces":         replace(",", "   "),
		"decimal commas": replace(",", ";", ".", ","),
		"empty rows":     replace("\n", ",,\n,,,\n\n"),
		"title":          "Traffic, by op, on Monday\n\nsep=,\n" + cleanTrace,
		"quotes":         `"` + strings.TrimSuffix(replace(",", `","`, "\n", "\"\n\""), `"`),
		"data frame":     ",key,size,op,time_s\n0,é,,get,10.5\n1,b,8.0,put,10.75\n2,c,3.0,scan,11.5\n3,b,,del,12.5",
		"gzip":           gzipped(cleanTrace),
		"zstd":           compressed(cleanTrace, func(w io.Writer) io.WriteCloser { return must(zstd.NewWriter(w)) }),
	} {
		s, err := Open(file(t, "mon café", text))
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		s.Trace.Speed = 2
		if got := take(t, s.Run, 1, 9); !slices.Equal(got, want) || s.Trace.Digest != clean.Trace.Digest || !reflect.DeepEqual(s.Trace.Facts, clean.Trace.Facts) {
			t.Errorf("%s: got %v, %+v", name, got, s.Trace)
		}
	}
}

func TestBadTraces(t *testing.T) {
	for text, parts := range map[string][]string{
		cleanTrace + "13,gte,a,":                            {"t.csv:6:", `did you mean "get"`},
		cleanTrace + "13,put,a,":                            {"t.csv:6:", "needs a size"},
		cleanTrace + "13,put,a,1.000":                       {"t.csv:6:", "plain digits"},
		cleanTrace + "13,put,a,b,1":                         {"t.csv:6:", "5 cells"},
		cleanTrace + "13,get,,":                             {"t.csv:6:", "no key"},
		cleanTrace + ",get,a,":                              {"t.csv:6:", "some have none"},
		cleanTrace + "12:30,get,a,":                         {"t.csv:6:", "in seconds"},
		cleanTrace + "13,get,\"a,":                          {"t.csv:6:", "quote"},
		cleanTrace + "13,put,a,4194305":                     {"t.csv:6:", "4 MiB"},
		cleanTrace + "13,get," + strings.Repeat("k", 4097):  {"t.csv:6:", "4 KiB"},
		cleanTrace + "13,get," + strings.Repeat("k", 1<<20): {"t.csv:6:", "1 MiB"},
		"time_s\top\tkey\n1,500\tget\ta":                    {"t.csv:2:", "comma"},
		"0,a,1,5,1,gte,0\n0,b,1,5,1,get,0":                  {"t.csv:1:", "neither a header"},
		"#REF!,a,1,5,1,get,0\n0,b,1,5,1,get,0":              {"t.csv:1:", "neither a header"},
		"0,a,1,5,1,get,0\n0,b,1,1,279,1,get,0":              {"t.csv:2:", "8 cells"},
		cleanTrace + "6.04E+08,get,a,":                      {"t.csv:6:", "lost digits"},
		"0,get,17,0\n1,put,18,5":                            {"no header"},
		"time_s,op,key,size\n":                              {"no request"},
		"op,key,size,value_size\n":                          {"t.csv:1:", "mean the same"},
		gzipped(cleanTrace)[:60]:                            {"t.csv", "unexpected EOF"},
	} {
		_, err := Open(file(t, "t.csv", text))
		wantError(t, err, parts...)
	}
}

func TestTwitterRows(t *testing.T) {
	s := must(Open(file(t, "cluster1", "5,a,b,3,40,1,get,0\n5,n,1,9,1,incr,0\n5,w,1,7,2,set,60\n5,w,1,7,2,get,0\n5,n,1,9,1,append,0\n5,miss,4,0,1,get,0\n")))
	if got := take(t, s.Load, 1, 9); !slices.Equal(got, []drawn{{Insert, "a,b", 40, 0}, {Insert, "miss", 0, 0}}) {
		t.Errorf("loads %v", got)
	}
	d := s.Describe()
	if d.Operations != 4 || *d.Skipped != 2 || len(s.Warnings) != 1 || !strings.Contains(s.Warnings[0], "1 append, 1 incr") {
		t.Errorf("got %+v, warnings %q", d, s.Warnings)
	}
	if small := s.WithValueSize(3); take(t, small.Load, 1, 1)[0].Size != 3 || take(t, small.Run, 1, 2)[1].Size != 3 {
		t.Error("a value size does not replace the recorded ones")
	}
}

func TestCacheLibRowsWithNoHeader(t *testing.T) {
	s := must(Open(file(t, "t", "ab,SET,5,2,4,60\ncd,GET,9,1,1000,0\n")))
	want := []drawn{{Update, "ab00", 5, 0}, {Update, "ab00", 5, 0}, {Read, "cd" + strings.Repeat("0", 254), 0, 0}}
	if got := take(t, s.Run, 1, 9); !slices.Equal(got, want) || s.Trace.Timed {
		t.Errorf("got %v", got)
	}
}

func TestWholeSecondsAreSpread(t *testing.T) {
	// Busy and idle seconds, more of them than the lookahead keeps, and a row out of order.
	var want []time.Duration
	text := "op_time,key,op,size,op_count\n"
	for second := 0; second < 600; second += 2 {
		rows := 1 + second*7%10
		for row := range rows {
			text += fmt.Sprintf("%d,k,GET,1,2\n", 1000+second-3*min(row/8, 1))
		}
		for i := range 2 * rows {
			want = append(want, time.Duration(second)*time.Second+time.Duration(i)*time.Second/time.Duration(2*rows))
		}
	}
	s := must(Open(file(t, "t.csv", text)))
	s.Trace.Speed = 1
	ops := take(t, s.Run, 1, 1e6)
	if len(ops) != len(want) || !strings.Contains(fmt.Sprint(s.Warnings), "the time goes back") {
		t.Fatalf("%d operations, want %d; warnings %q", len(ops), len(want), s.Warnings)
	}
	for i, op := range ops {
		if (op.At - want[i]).Abs() > time.Nanosecond {
			t.Fatalf("operation %d is due at %v, want %v", i, op.At, want[i])
		}
	}

	exact := must(Open(file(t, "t.csv", "time_s,op,key\n0.000000000,get,a\n0.000000000,get,b\n")))
	if exact.Trace.Speed = 1; take(t, exact.Run, 1, 2)[1].At != 0 {
		t.Error("times that are given exactly were spread")
	}
}

func TestTraceMemoryFollowsKeysNotRows(t *testing.T) {
	allocated := func(seconds int) uint64 {
		var text strings.Builder
		for i := range seconds * 1000 {
			fmt.Fprintf(&text, "%d,key%d,6,100,1,get,0\n", i/1000, i%500)
		}
		path := file(t, "t.csv", text.String())
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		s := must(Open(path))
		s.Trace.Speed = 1
		for _, stream := range []Stream{must(s.Load(1)), must(s.Run(1))} {
			for op := new(Op); stream.Next(op); {
			}
			stream.Close()
		}
		runtime.ReadMemStats(&after)
		return after.TotalAlloc - before.TotalAlloc
	}
	if short, long := allocated(1), allocated(100); long > short+50_000 {
		t.Errorf("1,000 rows allocate %d bytes, and 100,000 rows %d", short, long)
	}
}

func TestAKeyIsLoadedAtItsFirstSizeThatIsNoMiss(t *testing.T) {
	for text, want := range map[string][]drawn{
		"key,op,size,op_count,key_size\na,GET,0,1,1\na,GET,900,50,1\na,GET,5,1,1": {{Insert, "a", 900, 0}},
		// b is set after its miss, c only ever misses, and d is written first.
		"0,c,1,0,1,get,0\n0,b,1,0,1,get,0\n0,d,1,4,1,set,0\n0,e,1,3,1,get,0\n0,b,1,7,1,set,0\n0,f,1,0,1,get,0": {
			{Insert, "e", 3, 0}, {Insert, "b", 7, 0}, {Insert, "c", 0, 0}, {Insert, "f", 0, 0}},
		"op,key,size\nread,a,0\nread,b,\nupdate,b,10\nread,a,30": {{Insert, "a", 30, 0}, {Insert, "b", 20, 0}},
	} {
		spec := must(Open(file(t, "t.csv", text)))
		got, bytes := take(t, spec.Load, 1, 10), int64(0)
		for _, op := range got {
			bytes += int64(len(op.Key) + op.Size)
		}
		if !slices.Equal(got, want) || spec.Describe().LoadBytes != bytes {
			t.Errorf("%q loads %v, described as %d bytes", text, got, spec.Describe().LoadBytes)
		}
	}
}
