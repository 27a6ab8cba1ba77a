package driver

import (
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/results"
)

// maxEndpoints bounds the table, whatever a Target calls an endpoint. Later ones are not listed.
const maxEndpoints = 256

// EndpointShare is the window's operations whose last request went to one endpoint.
type EndpointShare struct {
	Ops       results.Ops
	Histogram []byte // of the successes

	latencies *hdr.Histogram
}

// abandoned gives up on a request, and returns the reply that stands for that.
func (e *engine) abandoned(id uint64) *backends.Reply {
	reply := &backends.Reply{ID: id}
	if t, ok := e.target.(*backends.ClientTarget); ok {
		reply.Endpoint = t.Endpoint(id)
	}
	reply.Outcome = e.target.Abandon(id)
	return reply
}

func (m *Measurement) countEndpoint(reply *backends.Reply, latency time.Duration) {
	share := m.Endpoints[reply.Endpoint]
	if share == nil {
		if len(m.Endpoints) >= maxEndpoints {
			return
		}
		if m.Endpoints == nil {
			m.Endpoints = map[string]*EndpointShare{}
		}
		share = &EndpointShare{latencies: NewHistogram()}
		m.Endpoints[reply.Endpoint] = share
	}
	switch share.Ops.Intended++; reply.Outcome {
	case backends.OK:
		share.Ops.OK++
		record(share.latencies, latency)
	case backends.Failed:
		share.Ops.Failed++
	default:
		share.Ops.Unknown++
	}
}

func (m *Measurement) encodeEndpoints() (err error) {
	for _, share := range m.Endpoints {
		if share.Histogram, err = share.latencies.EncodeV2(); err != nil {
			return err
		}
	}
	return nil
}

// mergeEndpoints ranks errors at the longest wait of all, as the trial's own latency does.
func mergeEndpoints(parts []Measurement, slowest time.Duration) (map[string]results.OpStats, error) {
	ops, histograms := map[string]results.Ops{}, map[string]results.Histogram{}
	for _, p := range parts {
		for address, share := range p.Endpoints {
			h, err := withErrors(share.Histogram, share.Ops, slowest)
			if err != nil {
				return nil, err
			}
			ops[address] = add(ops[address], share.Ops)
			addTo(histograms, h, address)
		}
	}
	stats := map[string]results.OpStats{}
	for address, h := range histograms {
		stats[address] = results.OpStats{Ops: ops[address], Latency: *h.Latency()}
	}
	return stats, nil
}
