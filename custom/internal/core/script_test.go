package core

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

var rewrite = flag.Bool("rewrite", false, "replace the expected output of the scripts in testdata")

// TestScripts runs the stories in testdata/*.txt. A step is a command, a line of four dashes, and the output that the
// command must give. Blank lines separate the steps, and comments start with #. The commands are the cases of
// script.run. Nothing is synced, sent or applied until stabilize.
//
// An entry is printed as index/term. Decisions are printed without their reasons, whose wording is free to change.
func TestScripts(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no scripts: %v", err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			s := &script{t: t}
			steps := strings.Split(strings.TrimSpace(string(text)), "\n\n")
			for i, step := range steps {
				head, expected, isStep := strings.Cut(step, "\n----")
				if !isStep {
					if strings.Count("\n"+step, "\n#") != strings.Count(step, "\n")+1 {
						t.Fatalf("neither a step nor a comment:\n%s", step)
					}
					continue
				}
				got := s.step(head[strings.LastIndex(head, "\n")+1:])
				if steps[i] = head + "\n----\n" + got; got != strings.TrimPrefix(expected, "\n") && !*rewrite {
					t.Fatalf("expected:\n%s\n\ngot:\n%s", step, steps[i])
				}
			}
			if *rewrite {
				s.must(os.WriteFile(path, []byte(strings.Join(steps, "\n\n")+"\n"), 0o644))
			}
		})
	}
}

type script struct {
	*cluster
	t       *testing.T
	out     []string
	tickets map[ID]ReadTicket
}

func (s *script) printf(format string, args ...any) {
	s.out = append(s.out, fmt.Sprintf(format, args...))
}

// step runs one line. Its numbers, which are mostly server ids, are passed apart from its words.
func (s *script) step(line string) string {
	var numbers []uint64
	var words []string
	for _, field := range strings.Fields(line) {
		if n, err := strconv.ParseUint(field, 10, 64); err == nil {
			numbers = append(numbers, n)
		} else {
			words = append(words, field)
		}
	}
	s.out = nil
	if err := s.run(words[0], numbers, words[1:]); err != nil {
		s.printf("error: %v", err)
	}
	for _, server := range s.servers[1:] {
		s.printDecisions(server)
		s.must(server.Err())
	}
	if slices.Contains(words, "quietly") {
		s.out = nil
	}
	return cmp.Or(strings.Join(s.out, "\n"), "ok")
}

func (s *script) run(command string, ids []ID, words []string) (err error) {
	first := func() *server { return s.servers[ids[0]] }
	switch command {
	case "add-nodes": // VOTERS [TOTAL] [no-pre-vote]
		s.tickets = map[ID]ReadTicket{}
		s.cluster = newCluster(s.t, int(ids[0]), int(ids[len(ids)-1]), func(cfg *Config) {
			cfg.Explain, cfg.PreVote = true, !slices.Contains(words, "no-pre-vote")
			cfg.MaxAppendBytes = 1 << 10
		})
	case "tick": // ID: no time passes
		first().Tick(s.now)
	case "tick-election": // ID: the longest election timeout passes, and only this server notices
		s.now += 2 * timeout
		first().Tick(s.now)
	case "tick-heartbeat": // ID [TIMES]: the cluster stabilizes after every heartbeat but the last
		for i := range append(ids, 1)[1] {
			if i > 0 {
				s.stabilize()
			}
			s.now += beat
			first().Tick(s.now)
		}
	case "stabilize": // [ID...] [quietly]
		s.stabilizeAndPrint(ids)
	case "isolate": // ID...: from the others, in place of any earlier partition
		s.isolate(ids...)
	case "heal":
		s.drop = nil
	case "stall-disk", "resume-disk": // ID...
		for _, id := range ids {
			s.servers[id].stalled = command == "stall-disk"
		}
	case "restart": // ID [losing-last-batch]
		if slices.Contains(words, "losing-last-batch") {
			first().stored = first().stored[:len(first().stored)-1]
		}
		s.restart(ids[0])
	case "propose": // ID COMMAND
		_, err = first().Propose([][]byte{[]byte(words[0])})
	case "read": // ID
		s.tickets[ids[0]], err = first().Read()
	case "read-result": // ID
		var index uint64
		var ready bool
		if index, ready, err = first().ReadIndex(s.tickets[ids[0]]); ready {
			s.printf("may be served at index %d", index)
		} else if err == nil {
			s.printf("waiting")
		}
	case "transfer": // FROM TO
		err = first().Transfer(s.now, ids[1])
	case "reconfigure": // LEADER to VOTER...
		err = first().Reconfigure(voters(ids[1:]...))
	case "snapshot": // ID: and compact the whole log
		snapshot, _ := first().SnapshotAt()
		first().SnapshotSaved(snapshot, 0)
	case "status":
		for id, server := range s.servers[1:] {
			s.printf("%d: %v term=%d leader=%d last=%d/%d commit=%d voters=%s applied=%v", id+1, server.role, server.Term, server.leader,
				server.log.last, server.log.lastTerm(), server.commit, formatVoters(server.config().members), server.commands)
		}
	default:
		s.t.Fatalf("unknown command %q", command)
	}
	return err
}

// stabilizeAndPrint gives the servers turns until they have nothing left to do. A message is taken as it is sent, but
// the receiver's answer waits for its turn.
func (s *script) stabilizeAndPrint(only []ID) {
	for busy := true; busy; {
		busy = false
		for _, server := range s.servers[1:] {
			if len(only) > 0 && !slices.Contains(only, server.cfg.ID) {
				continue
			}
			start := len(s.out)
			s.printf("> %d", server.cfg.ID)
			if s.turn(server); len(s.out) == start+1 {
				s.out = s.out[:start]
			} else {
				busy = true
			}
		}
	}
}

func (s *script) turn(server *server) {
	for _, d := range server.Decisions() {
		s.printf("  %s", d.Action)
	}
	if !server.stalled && server.WantsWrite() {
		w := server.NextWrite()
		s.printf("  syncs%s", formatWrite(w))
		server.persist(w)
		server.Saved(s.now)
	}
	for server.WantsApply() {
		a := server.NextApply()
		s.printf("  applies through %d", a.Last)
		server.take(a)
		server.Applied()
	}
	for _, m := range s.outbox(server) {
		if s.drop != nil && s.drop(&m) {
			s.printf("  %s (lost)", formatMessage(&m))
			continue
		}
		s.printf("  %s", formatMessage(&m))
		s.servers[m.To].Step(s.now, &m)
	}
}

func (s *script) printDecisions(server *server) {
	for _, d := range server.Decisions() {
		s.printf("%d: %s", server.cfg.ID, d.Action)
	}
}

func when(shown bool, format string, args ...any) string {
	if !shown {
		return ""
	}
	return fmt.Sprintf(format, args...)
}

func formatWrite(w *Write) string {
	return when(w.StateChanged, " term=%d vote=%d", w.State.Term, w.State.Vote) + when(w.Reset != 0, " reset=%d", w.Reset) +
		formatEntries(w.Entries) + when(w.Compact != 0, " compact=%d", w.Compact)
}

func formatMessage(m *Message) string {
	text := fmt.Sprintf("%d->%d %v term=%d", m.From, m.To, m.Type, m.Term)
	switch m.Type {
	case MsgPreVote, MsgVote, MsgSnapshot:
		text += fmt.Sprintf(" last=%d/%d", m.Index, m.LogTerm)
	case MsgAppend:
		text += fmt.Sprintf(" after=%d/%d commit=%d", m.Index, m.LogTerm, m.Commit) + formatEntries(m.Entries)
	case MsgAppendReply:
		text += when(m.Reject, " lacks=%d hint=%d/%d", m.Index, m.Hint, m.LogTerm) + when(!m.Reject, " synced=%d", m.Index)
	}
	return text + when(m.Round > 0, " round=%d", m.Round) + when(m.Transfer, " transfer") + when(m.Reject, " rejected")
}

func formatEntries(batches []EntryBatch) string {
	var entries []string
	for _, b := range batches {
		for index, rest := b.First, b.Data; len(rest) > 0; index++ {
			var data []byte
			data, rest = NextEntry(rest)
			switch b.Kind {
			case KindNoop:
				data = []byte("no-op")
			case KindConfig:
				members, _ := b.Membership()
				data = []byte("voters=" + formatVoters(members))
			}
			entries = append(entries, fmt.Sprintf("%d/%d %s", index, b.Term, data))
		}
	}
	return when(len(entries) > 0, " [%s]", strings.Join(entries, ", "))
}

// formatVoters prints a joint configuration as (old)&(new).
func formatVoters(members Membership) string {
	var old, current []string
	for _, m := range members {
		if m.OldVoter {
			old = append(old, fmt.Sprint(m.ID))
		}
		if m.Voter {
			current = append(current, fmt.Sprint(m.ID))
		}
	}
	return when(len(old) > 0, "(%s)&", strings.Join(old, " ")) + "(" + strings.Join(current, " ") + ")"
}
