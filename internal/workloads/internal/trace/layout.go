package trace

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
)

// The columns that matter.
const (
	colOp = iota
	colKey
	colSize
	colTime
	colKeySize
	colCount
	numColumns

	absent = -1
)

// The formats.
const (
	Own      = "raftbench"
	Twitter  = "twitter"
	CacheLib = "cachelib"
)

// Layout is what the start of a trace says about its rows.
type Layout struct {
	Format  string
	Ignored []string // columns of the header that mean nothing here
	Titles  int      // lines of text above the table

	at     [numColumns]int
	width  int
	header bool
}

// Timed reports whether there is a column of times.
func (l *Layout) Timed() bool { return l.at[colTime] != absent }

var (
	// Twitter's rows: timestamp, key, key size, value size, client id, operation, TTL.
	twitterLayout = Layout{Format: Twitter, width: 7, at: [numColumns]int{5, 1, 3, 0, absent, absent}}
	// CacheLib's rows where it has no header: key, op, size, op_count, key_size, ttl.
	cacheLibLayout = Layout{Format: CacheLib, width: 6, at: [numColumns]int{1, 0, 2, absent, 4, 3}}
)

var columnNames = map[string]int{
	"op": colOp, "operation": colOp, "key": colKey, "anonymizedkey": colKey, "size": colSize, "valuesize": colSize,
	"times": colTime, "optime": colTime, "keysize": colKeySize, "opcount": colCount,
}

// normalize makes "Op Count", "op_count" and "op-count" one name.
func normalize(cell []byte) string {
	return strings.Map(func(r rune) rune {
		if strings.ContainsRune(" _-()#\u00a0", r) {
			return -1
		}
		return r
	}, strings.ToLower(string(cell)))
}

// recognise returns the layout that the cells are the header or first row of, or nil.
func recognise(cells [][]byte) (*Layout, error) {
	names := make([]string, len(cells))
	for i, cell := range cells {
		names[i] = normalize(cell)
	}
	has := func(options ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return slices.Contains(options, name) })
	}
	var l Layout
	switch n := len(cells); {
	case n >= 7 && isOp(cells[n-2]) && isDigit(cells[0]) && isDigit(cells[n-1]):
		l = twitterLayout
	case n >= 3 && n <= 6 && isOp(cells[1]) && !slices.ContainsFunc(cells[2:], func(c []byte) bool { return !isDigit(c) }):
		if n == 4 && !bytes.Equal(cells[1], bytes.ToUpper(cells[1])) {
			return nil, nil // as likely time_s,op,key,size with numbers for keys and no header
		}
		l = cacheLibLayout
	case !has("op", "operation") || !has("key", "anonymizedkey"):
		return nil, nil
	case has("clientid") && has("timestamp"):
		names[slices.Index(names, "timestamp")] = "times"
		return fromHeader(Twitter, cells, names)
	case has("optime", "opcount", "keysize", "cachehits"):
		return fromHeader(CacheLib, cells, names)
	default:
		return fromHeader(Own, cells, names)
	}
	return &l, nil
}

func fromHeader(format string, cells [][]byte, names []string) (*Layout, error) {
	l := &Layout{Format: format, width: len(cells), header: true}
	for c := range l.at {
		l.at[c] = absent
	}
	for i, name := range names {
		c, known := columnNames[name]
		switch {
		case known && l.at[c] != absent:
			return nil, fmt.Errorf("the columns %q and %q mean the same: keep one", cells[l.at[c]], cells[i])
		case known && (c != colKeySize || format == CacheLib):
			l.at[c] = i
		case name != "":
			l.Ignored = append(l.Ignored, string(cells[i]))
		}
	}
	return l, nil
}

func isDigit(cell []byte) bool { return len(cell) > 0 && cell[0] >= '0' && cell[0] <= '9' }

func isOp(cell []byte) bool {
	_, ok := lookUp(cell)
	return ok
}

// Op is an operation of a trace.
type Op struct {
	Name string // as the trace calls it, in lower case
	Kind int    // a workloads.Kind, or NoKind
}

// NoKind marks an operation that a cache has and a key-value store here has not.
const NoKind = -1

// The values of workloads.Kind.
const (
	read = iota
	update
	insert
	scan
	rmw
	remove
	cas
)

var ops = []Op{
	{"get", read}, {"read", read}, {"set", update}, {"update", update}, {"get_lease", read}, {"gets", read},
	{"put", update}, {"set_lease", update}, {"replace", update}, {"insert", insert}, {"add", insert}, {"scan", scan},
	{"rmw", rmw}, {"delete", remove}, {"del", remove}, {"cas", cas},
	{"append", NoKind}, {"prepend", NoKind}, {"incr", NoKind}, {"decr", NoKind}, {"touch", NoKind},
}

func lookUp(cell []byte) (Op, bool) {
	for _, op := range ops {
		if len(cell) == len(op.Name) && strings.EqualFold(string(cell), op.Name) {
			return op, true
		}
	}
	return Op{}, false
}
