package etcd

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const freeSpace = "to free space, run etcdctl compact and etcdctl defrag"

var (
	errNoConnection = errors.New("no connection")
	errFenced       = errors.New("the trial's claim on the prefix is gone")
)

// permanent lists the errors that every later request would get too, with what a user can do about each.
var permanent = []struct {
	err  error
	hint string
}{
	{rpctypes.ErrNoSpace, "the quota is full; " + freeSpace + ", and then etcdctl alarm disarm"},
	{rpctypes.ErrRequestTooLarge, "the values are over the server's --max-request-bytes"},
	{rpctypes.ErrPermissionDenied, "the user needs to read and write under --etcd-prefix, and the role root to compact or defragment"},
	{rpctypes.ErrUserEmpty, "the cluster wants a login: give --user"},
	{errFenced, "another client has changed or deleted the key that is the bare prefix"},
	{rpctypes.ErrLeaseNotFound, "another client has revoked the trial's lease"},
	{rpctypes.ErrCorrupt, "the cluster has raised its CORRUPT alarm"},
}

// hintFor returns "" unless the error is a permanent one.
func hintFor(err error) string {
	if oversized(err) {
		err = rpctypes.ErrRequestTooLarge
	}
	for _, p := range permanent {
		if errors.Is(err, p.err) {
			return p.hint
		}
	}
	return ""
}

// oversized reports whether gRPC refused a message before etcd saw it. etcd's own errors are no gRPC statuses by now.
func oversized(err error) bool { return status.Code(err) == codes.ResourceExhausted }

// explain adds to an error of the client's what a user needs to know.
func explain(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("no answer in time: %w", err)
	}
	if hint := hintFor(err); hint != "" {
		return fmt.Errorf("%w (%s)", err, hint)
	}
	return err
}

// refused reports whether a write that ended in err certainly had no effect. A full quota is no refusal: etcd applies
// the write that fills it, and reports the error all the same.
func refused(err error) bool {
	return errors.Is(err, rpctypes.ErrTooManyRequests) || errors.Is(err, rpctypes.ErrRequestTooLarge) ||
		errors.Is(err, rpctypes.ErrPermissionDenied) || errors.Is(err, errFenced) || unsent(err)
}

// unsent reports whether a request reached no leader, and so may be sent again whatever it is.
func unsent(err error) bool { return errors.Is(err, errNoConnection) || dropped(err) }

// dropped reports whether Raft turned a proposal away, as it does while leadership is handed over.
func dropped(err error) bool { return status.Convert(err).Message() == "raft proposal dropped" }

// unavailable reports whether a read may succeed if it is sent again.
func unavailable(err error) bool {
	var theirs rpctypes.EtcdError
	return status.Code(err) == codes.Unavailable || errors.As(err, &theirs) && theirs.Code() == codes.Unavailable
}

// cause is the fixed phrase by which results count an error.
func cause(err error) string {
	var theirs rpctypes.EtcdError
	switch {
	case errors.As(err, &theirs):
		return strings.TrimPrefix(theirs.Error(), "etcdserver: ")
	case errors.Is(err, errNoConnection):
		return errNoConnection.Error()
	case dropped(err):
		return "proposal dropped"
	case oversized(err):
		return "request is too large"
	case unavailable(err):
		return "connection lost"
	}
	return "gRPC error " + status.Code(err).String()
}
