package node

// logTail remembers how large the newest log entries were, to turn limits on commands and bytes into a number of entries.
// A mean over all entries would not do: packs are far larger while records are loaded than under a light load.
type logTail struct {
	spans []span // oldest first
	// These sum up all spans but the oldest.
	commands, bytes uint64
}

// span is consecutive entries that each hold the same number of commands.
type span struct{ entries, perEntry, bytes uint64 }

// maxSpan bounds the entries that are taken to be of one size.
const maxSpan = 256

func (t *logTail) add(commands, bytes uint64, p *SnapshotPolicy) {
	n := len(t.spans)
	if n == 0 || t.spans[n-1].perEntry != commands || t.spans[n-1].entries == maxSpan {
		t.trim(p)
		t.spans = append(t.spans, span{perEntry: commands})
	}
	last := &t.spans[len(t.spans)-1]
	last.entries, last.bytes = last.entries+1, last.bytes+bytes
	if len(t.spans) > 1 {
		t.commands, t.bytes = t.commands+commands, t.bytes+bytes
	}
}

// trim forgets the spans that are older than all that the policy keeps.
func (t *logTail) trim(p *SnapshotPolicy) {
	for len(t.spans) > 1 && (t.commands >= p.Keep || t.bytes >= p.KeepBytes) {
		t.spans = t.spans[1:]
		oldest := t.spans[0]
		t.commands, t.bytes = t.commands-oldest.entries*oldest.perEntry, t.bytes-oldest.bytes
	}
}

// keep returns how many of the newest entries it takes to reach one of the policy's two limits. Entries from before the
// oldest span, as after a restart, are taken to be like it.
func (t *logTail) keep(p *SnapshotPolicy) (entries uint64) {
	commands, bytes := p.Keep, p.KeepBytes
	for i := len(t.spans) - 1; i >= 0; i-- {
		s := t.spans[i]
		size := max(1, s.bytes/s.entries)
		needed := min((commands+s.perEntry-1)/s.perEntry, (bytes+size-1)/size)
		if needed <= s.entries || i == 0 {
			return entries + needed
		}
		entries, commands, bytes = entries+s.entries, commands-s.entries*s.perEntry, bytes-min(bytes, s.bytes)
	}
	return p.Keep
}
