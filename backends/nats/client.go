package nats

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/raftbench/raftbench/backends"
)

// The header of a message that deletes its key.
const operationHeader, deleteOperation = "KV-Operation", "DEL"

// client sends the messages of the official key-value API through the JetStream API under it. That one also tells
// the revision of a delete, which the history check needs.
type client struct {
	*pool
	copy sortedCopy
}

// Dial implements backends.Product.
func (*product) Dial(ctx context.Context, load backends.Load) (backends.Client, error) {
	pool, err := newPool(ctx, load.Endpoints, max(load.Connections, 1), load.TLS)
	if err != nil {
		return nil, err
	}
	return &client{pool: pool}, nil
}

// Do implements backends.Client. It sends a request again while that is certain to have reached no leader, at the
// official client's interval.
func (c *client) Do(ctx context.Context, call *backends.Call) (backends.Reply, error) {
	for {
		reply, err := c.send(ctx, c.next(), call)
		if err == nil {
			return reply, nil
		}
		unsent := errors.Is(err, nats.ErrReconnectBufExceeded)
		leaderless := errors.Is(err, nats.ErrNoResponders) || errors.Is(err, jetstream.ErrNoStreamResponse)
		if unsent || leaderless || errors.Is(err, nats.ErrMaxPayload) {
			call.Refused()
		}
		// A scan is not measured, and takes many requests, any of which may go unanswered.
		if again := unsent || leaderless || call.Op == backends.Scan || !call.Writes() && unavailable(err); !again {
			return backends.Reply{Cause: cause(err)}, err
		}
		select {
		case <-time.After(jetstream.DefaultPubRetryWait):
		case <-ctx.Done():
			return backends.Reply{}, ctx.Err()
		}
	}
}

// unavailable reports the answer of a cluster whose meta group or stream has no leader.
func unavailable(err error) bool {
	var theirs *jetstream.APIError
	return errors.As(err, &theirs) && theirs.Code == 503
}

// cause is the fixed phrase by which results count an error.
func cause(err error) string {
	var theirs *jetstream.APIError
	if errors.As(err, &theirs) {
		return fmt.Sprintf("JetStream error %d", theirs.ErrorCode)
	}
	return strings.TrimPrefix(err.Error(), "nats: ")
}

func (c *client) send(ctx context.Context, conn *connection, call *backends.Call) (backends.Reply, error) {
	msg := &nats.Msg{Subject: subjectPrefix + escape(call.Key), Data: call.Value}
	if err := call.Attempt(conn.js.Conn().ConnectedAddr()); err != nil {
		return backends.Reply{}, err
	}
	switch call.Op {
	case backends.Get:
		return conn.get(ctx, msg.Subject)
	case backends.Scan:
		return c.copy.scan(ctx, conn.js, call.Key, call.Limit)
	case backends.CAS:
		return conn.swap(ctx, msg, call)
	case backends.Delete:
		msg.Header = nats.Header{operationHeader: {deleteOperation}}
	}
	ack, err := conn.js.PublishMsg(ctx, msg, jetstream.WithRetryAttempts(0))
	if err != nil {
		return backends.Reply{}, err
	}
	return backends.Reply{Position: ack.Sequence, Blind: true}, nil
}

// get gives the revision of the key's last write or delete as the position, or 0 if it never had one.
func (conn *connection) get(ctx context.Context, subject string) (backends.Reply, error) {
	msg, err := conn.stream.GetLastMsgForSubject(ctx, subject)
	switch {
	case errors.Is(err, jetstream.ErrMsgNotFound):
		return backends.Reply{}, nil
	case err != nil:
		return backends.Reply{}, err
	case msg.Header.Get(operationHeader) != "":
		return backends.Reply{Position: msg.Sequence}, nil
	}
	return backends.Reply{Position: msg.Sequence, Seen: backends.StampedID(msg.Data), Value: msg.Data}, nil
}

// swap reads the key after a refusal, since a refusal does not prove that the key holds another value: it may have
// been deleted twice, or the competing write may never be committed.
func (conn *connection) swap(ctx context.Context, msg *nats.Msg, call *backends.Call) (backends.Reply, error) {
	for revision := call.ExpectAt; ; {
		ack, err := conn.js.PublishMsg(ctx, msg, jetstream.WithRetryAttempts(0), jetstream.WithExpectLastSequencePerSubject(revision))
		if err == nil {
			return backends.Reply{Position: ack.Sequence, Seen: call.Expect, Swapped: true}, nil
		}
		if !hasCode(err, jetstream.JSErrCodeStreamWrongLastSequence) && !hasCode(err, jetstream.JSErrCodeStreamWrongLastSequenceConstant) {
			return backends.Reply{}, err
		}
		call.Refused()
		held, err := conn.get(ctx, msg.Subject)
		if held.Value = nil; err != nil || held.Seen != call.Expect {
			return held, err
		}
		if err := call.Attempt(conn.js.Conn().ConnectedAddr()); err != nil {
			return backends.Reply{}, err
		}
		revision = held.Position
	}
}
