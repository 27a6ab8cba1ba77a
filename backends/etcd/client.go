package etcd

import (
	"context"
	"encoding/binary"
	"fmt"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/raftbench/raftbench/backends"
)

// resendDelay is what etcd's own client waits before it sends a request again.
const resendDelay = 25 * time.Millisecond

// client makes a trial's requests, on the connections of etcd's own client.
type client struct {
	*pool
	prefix   string
	fence    fence
	previous bool // writes ask for what they replaced, for the history check
}

// Do implements backends.Client.
func (c *client) Do(ctx context.Context, call *backends.Call) (backends.Reply, error) {
	for {
		conn, err := c.next(ctx, !call.Writes())
		if err == nil {
			err = call.Attempt(conn.address)
		}
		if err != nil {
			return backends.Reply{Cause: cause(err)}, err
		}
		reply, err := c.send(ctx, conn.kv, call)
		if err == nil {
			return reply, nil
		}
		if err = rpctypes.Error(err); refused(err) {
			call.Refused()
		}
		if again := unsent(err) || !call.Writes() && unavailable(err); !again || !sleep(ctx, resendDelay) {
			return backends.Reply{Cause: cause(err)}, err
		}
	}
}

func (c *client) send(ctx context.Context, kv pb.KVClient, call *backends.Call) (backends.Reply, error) {
	key := call.Key
	if c.prefix != "" {
		key = append(append(make([]byte, 0, len(c.prefix)+len(key)+1), c.prefix...), key...)
	}
	switch call.Op {
	case backends.Get:
		resp, err := kv.Range(ctx, &pb.RangeRequest{Key: key})
		reply := replyAt(resp.GetHeader(), resp.GetKvs()...)
		if len(resp.GetKvs()) > 0 {
			reply.Value = resp.Kvs[0].Value
		}
		return reply, err
	case backends.Put:
		resp, err := c.fence.put(ctx, kv, &pb.PutRequest{Key: key, Value: call.Value, PrevKv: c.previous})
		return replyAt(resp.GetHeader(), resp.GetPrevKv()), err
	case backends.Delete:
		resp, err := c.fence.delete(ctx, kv, &pb.DeleteRangeRequest{Key: key, PrevKv: c.previous})
		return replyAt(resp.GetHeader(), resp.GetPrevKvs()...), err
	case backends.CAS:
		return c.swap(ctx, kv, key, call)
	case backends.Scan:
		return c.scan(ctx, kv, key, call.Limit)
	}
	return backends.Reply{}, fmt.Errorf("unknown kind of request %d", call.Op)
}

// replyAt takes the record that the key held, if it held one.
func replyAt(header *pb.ResponseHeader, held ...*mvccpb.KeyValue) backends.Reply {
	reply := backends.Reply{Position: uint64(header.GetRevision())}
	if len(held) > 0 && held[0] != nil {
		reply.Seen = backends.StampedID(held[0].Value)
	}
	return reply
}

func (c *client) scan(ctx context.Context, kv pb.KVClient, from []byte, limit int) (backends.Reply, error) {
	if len(from) == len(c.prefix) { // the bare prefix is the claim, and etcd has no empty key
		from = append(from, 0)
	}
	end := clientv3.GetPrefixRangeEnd(c.prefix)
	resp, err := kv.Range(ctx, &pb.RangeRequest{Key: from, RangeEnd: []byte(end), Limit: int64(max(limit, 1))}) // 0 is no limit
	reply := replyAt(resp.GetHeader())
	for _, record := range resp.GetKvs()[:min(len(resp.GetKvs()), max(limit, 0))] {
		reply.Items = append(reply.Items, backends.Item{Key: record.Key[len(c.prefix):], ID: backends.StampedID(record.Value), Value: record.Value})
	}
	return reply, err
}

func (c *client) swap(ctx context.Context, kv pb.KVClient, key []byte, call *backends.Call) (backends.Reply, error) {
	value := func(result pb.Compare_CompareResult, id uint64) *pb.Compare {
		bound := &pb.Compare_Value{Value: binary.BigEndian.AppendUint64(nil, id)}
		return &pb.Compare{Key: key, Target: pb.Compare_VALUE, Result: result, TargetUnion: bound}
	}
	// A value begins with an id exactly if it sorts between that id and the next.
	holds := []*pb.Compare{value(pb.Compare_GREATER, call.Expect), value(pb.Compare_LESS, call.Expect+1)}
	if call.Expect == 0 {
		holds = []*pb.Compare{{Key: key, Target: pb.Compare_CREATE, TargetUnion: &pb.Compare_CreateRevision{}}}
	}
	resp, err := c.fence.swap(ctx, kv, holds, &pb.PutRequest{Key: key, Value: call.Value, PrevKv: c.previous})
	if err != nil {
		return backends.Reply{}, err
	}
	if resp.Succeeded {
		reply := replyAt(resp.Header, resp.Responses[0].GetResponsePut().GetPrevKv())
		reply.Swapped = true
		return reply, nil
	}
	reply := replyAt(resp.Header, resp.Responses[0].GetResponseRange().GetKvs()...)
	if reply.Seen == call.Expect && c.fence.claim != nil && c.fence.lease == 0 {
		return reply, errFenced // only the claim can have failed
	}
	return reply, nil
}
