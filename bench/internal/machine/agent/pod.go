package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"
)

// podTimeout is how long a pod waits for its agent. The controller starts one as soon as it sees the pod run.
const podTimeout = 25 * time.Second

// KeepPod is the main process of a pod, whose agent is started beside it by `kubectl exec`. It returns, and so ends
// the pod, when that agent ends or if none comes. (An agent that was the main process would have its whole stream
// copied to the cluster's logs.)
func KeepPod(ctx context.Context, socket string) error {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket})
	if err != nil {
		return fmt.Errorf("waiting for the agent: %w", err)
	}
	defer listener.Close()
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	if err := listener.SetDeadline(time.Now().Add(podTimeout)); err != nil {
		return fmt.Errorf("waiting for the agent: %w", err)
	}
	conn, err := listener.Accept()
	if err != nil {
		return errors.Join(ctx.Err(), fmt.Errorf("no agent came: %w", err))
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	_, _ = io.Copy(io.Discard, conn) // however it ends, the pod is done
	return nil
}

// JoinPod keeps the pod alive until the result is closed or this process ends.
func JoinPod(socket string) (io.Closer, error) {
	// The pod counts as running a moment before KeepPod listens.
	for deadline := time.Now().Add(podTimeout); ; time.Sleep(20 * time.Millisecond) {
		conn, err := net.Dial("unix", socket)
		if err == nil {
			return conn, nil
		}
		if time.Now().After(deadline) {
			return nil, fmt.Errorf("finding the pod's main process: %w", err)
		}
	}
}
