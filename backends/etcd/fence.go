package etcd

import (
	"context"
	"fmt"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

// leaseTime outlasts any trial. A lease that ran out would delete all its keys in one long step.
const leaseTime = 90 * 24 * time.Hour

// fence makes etcd refuse the trial's writes once the clean-up has begun. A member that was paused or cut off can
// pass a write on at any later time, and would bring a deleted key back. The zero fence lets everything through.
type fence struct {
	// claim holds while the trial's claim is unchanged. A write under it is a transaction.
	claim *pb.Compare
	// lease, if not 0, guards puts in place of the claim. They then stay plain puts, which cost etcd less.
	lease int64
}

// grantLease does nothing for a known user: etcd would check the user's right to every key of the lease, on each put.
func (s *system) grantLease(ctx context.Context) error {
	if s.identified() {
		return nil
	}
	return retry(ctx, func(ctx context.Context) error {
		lease, err := s.admin.Grant(ctx, int64(leaseTime.Seconds()))
		if err != nil {
			return fmt.Errorf("grant the trial's lease: %w", err)
		}
		s.fence.lease = int64(lease.ID)
		return nil
	})
}

// guarded makes one write if the claim still holds.
func (f fence) guarded(ctx context.Context, kv pb.KVClient, write *pb.RequestOp) (*pb.ResponseOp, *pb.ResponseHeader, error) {
	resp, err := kv.Txn(ctx, &pb.TxnRequest{Compare: []*pb.Compare{f.claim}, Success: []*pb.RequestOp{write}})
	if err != nil {
		return nil, nil, err
	}
	if !resp.Succeeded {
		return nil, nil, errFenced
	}
	return resp.Responses[0], resp.Header, nil
}

func (f fence) put(ctx context.Context, kv pb.KVClient, put *pb.PutRequest) (*pb.PutResponse, error) {
	if put.Lease = f.lease; f.claim == nil || f.lease != 0 {
		return kv.Put(ctx, put)
	}
	op, header, err := f.guarded(ctx, kv, &pb.RequestOp{Request: &pb.RequestOp_RequestPut{RequestPut: put}})
	return &pb.PutResponse{Header: header, PrevKv: op.GetResponsePut().GetPrevKv()}, err
}

// delete is fenced too, since a late one would hit the keys of the next trial.
func (f fence) delete(ctx context.Context, kv pb.KVClient, del *pb.DeleteRangeRequest) (*pb.DeleteRangeResponse, error) {
	if f.claim == nil {
		return kv.DeleteRange(ctx, del)
	}
	op, header, err := f.guarded(ctx, kv, &pb.RequestOp{Request: &pb.RequestOp_RequestDeleteRange{RequestDeleteRange: del}})
	return &pb.DeleteRangeResponse{Header: header, PrevKvs: op.GetResponseDeleteRange().GetPrevKvs()}, err
}

// swap makes the put if the comparisons hold, and reads the key if not.
func (f fence) swap(ctx context.Context, kv pb.KVClient, holds []*pb.Compare, put *pb.PutRequest) (*pb.TxnResponse, error) {
	if put.Lease = f.lease; f.claim != nil && f.lease == 0 {
		holds = append(holds, f.claim)
	}
	return kv.Txn(ctx, &pb.TxnRequest{
		Compare: holds,
		Success: []*pb.RequestOp{{Request: &pb.RequestOp_RequestPut{RequestPut: put}}},
		Failure: []*pb.RequestOp{{Request: &pb.RequestOp_RequestRange{RequestRange: &pb.RangeRequest{Key: put.Key}}}},
	})
}
