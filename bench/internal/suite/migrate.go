package suite

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A suite file may state its format. One that states none is of the newest.
const (
	formatKey    = "format"
	firstFormat  = "1"
	newestFormat = "2"
)

// migrate rewrites a file of format 1 so that it keeps its meaning. There was no TLS, and every backend had one connection,
// except for etcd, which had an option for their number to each endpoint.
func migrate(file layer, source string) {
	var counts []value
	from := provenance{rank: fromFile, migrated: true}
	add := func(count value) {
		if !slices.ContainsFunc(counts, func(other value) bool { return other.text == count.text }) {
			counts = append(counts, value{text: count.text, origin: fmt.Sprintf("%s: %s %s", source, formatKey, firstFormat), provenance: from})
		}
	}
	if !file["tls"].isSet() {
		file["tls"] = value{text: "false", origin: fmt.Sprintf("%s: %s %s", source, formatKey, firstFormat), provenance: from}
	}
	var etcdLabels []string
	for _, entry := range file["backends"].items() {
		if strings.EqualFold(entry.fields["name"].text, "etcd") {
			etcdLabels = append(etcdLabels, entry.fields["as"].text)
		}
	}
	var shared value
	if options := file["options"]; options.isSet() {
		options.list = slices.DeleteFunc(append([]value{}, options.items()...), func(item value) bool {
			whose, count, found := strings.Cut(item.text, ".connections=")
			if found = found && (whose == "etcd" || slices.Contains(etcdLabels, whose)); found {
				shared.text = strings.TrimSpace(count)
			}
			return found
		})
		file["options"] = options
	}
	for _, entry := range file.get("backends").items() {
		options := entry.fields["options"].fields
		if !strings.EqualFold(entry.text+entry.fields["name"].text, "etcd") {
			add(value{text: "1"})
			continue
		}
		count := cmp.Or(shared.text, options["connections"].text, "4")
		if each, err := strconv.Atoi(count); err == nil { // anything else is refused as a value of connections
			count = strconv.Itoa(each * (1 + strings.Count(strings.Trim(options["endpoints"].text, ", "), ",")))
		}
		add(value{text: count})
		delete(options, "connections")
	}
	// Where the backends differed, each runs at every count. That includes all the trials of the old file.
	if !file["connections"].isSet() && len(counts) > 0 {
		file["connections"] = value{list: counts, origin: counts[0].origin, provenance: from}
	}
}
