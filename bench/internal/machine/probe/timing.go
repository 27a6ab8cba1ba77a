package probe

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"time"

	"github.com/raftbench/raftbench/internal/alarm"
)

// Times describes repeated measurements of one thing.
type Times struct {
	Samples       int
	P50, P99, Max time.Duration
}

const (
	minSamples = 5
	maxSamples = 10_000
)

// sample repeats a measurement for about as long as budget.
func sample(ctx context.Context, budget time.Duration, measure func() (time.Duration, error)) (Times, error) {
	var all []time.Duration
	for start := time.Now(); len(all) < minSamples || len(all) < maxSamples && time.Since(start) < budget; {
		took, err := measure()
		if ctx.Err() != nil {
			return Times{}, ctx.Err()
		}
		if err != nil {
			return Times{}, err
		}
		all = append(all, took)
	}
	return summarize(all), nil
}

// summarize takes percentiles by nearest rank.
func summarize(all []time.Duration) Times {
	slices.Sort(all)
	rank := func(percent int) time.Duration { return all[(len(all)*percent+99)/100-1] }
	return Times{Samples: len(all), P50: rank(50), P99: rank(99), Max: rank(100)}
}

// Syncs times a 4 KiB append and sync to a file in dir.
func Syncs(ctx context.Context, dir string, budget time.Duration) (Times, error) {
	file, err := os.CreateTemp(dir, "raftbench-sync-")
	if err != nil {
		return Times{}, fmt.Errorf("timing syncs: %w", err)
	}
	defer os.Remove(file.Name())
	defer file.Close()
	block := make([]byte, 4096)
	rand.Read(block) // some disks skip zeroes
	return sample(ctx, budget, func() (time.Duration, error) {
		start := time.Now()
		if _, err := file.Write(block); err != nil {
			return 0, fmt.Errorf("timing syncs: %w", err)
		}
		err := file.Sync()
		return time.Since(start), err
	})
}

// Echo opens a free port of host that sends back what it gets, over TLS unless config is nil.
func Echo(host string, config *tls.Config) (net.Listener, error) {
	listener, err := Listen(host, config)
	if err != nil {
		return nil, err
	}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go echo(conn)
		}
	}()
	return listener, nil
}

func echo(conn net.Conn) {
	defer conn.Close()
	for b := make([]byte, 1); ; {
		if _, err := conn.Read(b); err != nil {
			return
		}
		if _, err := conn.Write(b); err != nil {
			return
		}
	}
}

// echoTimeout is how long an echo may take to accept a connection, and to answer beyond the budget.
const echoTimeout = 10 * time.Second

// RoundTrips times one byte to an Echo and back.
func RoundTrips(ctx context.Context, address string, config *tls.Config, budget time.Duration) (Times, error) {
	conn, err := Dial(ctx, address, config, echoTimeout)
	if err != nil {
		return Times{}, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if err := conn.SetDeadline(time.Now().Add(budget + echoTimeout)); err != nil {
		return Times{}, err
	}
	b := make([]byte, 1)
	return sample(ctx, budget, func() (time.Duration, error) {
		start := time.Now()
		if _, err := conn.Write(b); err != nil {
			return 0, err
		}
		_, err := io.ReadFull(conn, b)
		return time.Since(start), err
	})
}

// Lateness times by how much the pacer's alarm oversleeps a wait of 200 µs.
func Lateness(ctx context.Context, budget time.Duration) (Times, error) {
	const wait = 200 * time.Microsecond
	a, err := alarm.New()
	if err != nil {
		return Times{}, err
	}
	defer a.Close()
	return sample(ctx, budget, func() (time.Duration, error) {
		start := time.Now()
		a.Set(wait)
		err := a.Wait()
		return time.Since(start) - wait, err
	})
}
