package hashicorp

import (
	"reflect"
	"testing"
	"time"

	"github.com/hashicorp/raft"
)

func TestMessagesSurviveTheCodecAndCutOnesAreRefused(t *testing.T) {
	header := raft.RPCHeader{ProtocolVersion: 3, ID: []byte("1"), Addr: []byte("a:1")}
	entries := []*raft.Log{
		{Index: 8, Term: 2, Type: raft.LogConfiguration, Data: []byte("data"), Extensions: []byte("more"), AppendedAt: time.Unix(1, 2)},
		{Index: 9, Term: 3},
	}
	for _, sent := range []message{
		&raft.AppendEntriesRequest{
			RPCHeader: header, Term: 4, Leader: []byte("a:1"), PrevLogEntry: 7, PrevLogTerm: 1, Entries: entries, LeaderCommitIndex: 6,
		},
		&raft.AppendEntriesResponse{RPCHeader: header, Term: 4, LastLog: 1 << 60, Success: true},
		&raft.AppendEntriesResponse{NoRetryBackoff: true},
		&raft.RequestVoteRequest{RPCHeader: header, Term: 1<<63 + 1, LastLogIndex: 9, LastLogTerm: 3, LeadershipTransfer: true},
		&raft.InstallSnapshotRequest{RPCHeader: header, Configuration: []byte{0, 255}, Size: 1 << 40},
	} {
		encoded := appendMessage(nil, sent)
		for n := range len(encoded) + 1 {
			got := reflect.New(reflect.TypeOf(sent).Elem()).Interface().(message)
			err := decodeMessage(encoded[:n], got)
			if whole := n == len(encoded); whole != (err == nil) || whole && !reflect.DeepEqual(got, sent) {
				t.Errorf("%d of the %d bytes of %+v gave %+v, %v", n, len(encoded), sent, got, err)
			}
		}
	}
}

// The codec names each field, so it would silently drop one that a newer library adds.
func TestTheCodecKnowsEveryField(t *testing.T) {
	for typ, want := range map[reflect.Type]int{
		reflect.TypeFor[raft.RPCHeader](): 3, reflect.TypeFor[raft.Log](): 6,
		reflect.TypeFor[raft.AppendEntriesRequest](): 7, reflect.TypeFor[raft.AppendEntriesResponse](): 5,
	} {
		if typ.NumField() != want {
			t.Errorf("%v has %d fields, and the codec %d", typ, typ.NumField(), want)
		}
	}
}
