// Package jot adds a product to raftbench: the server jotd, which it starts unmodified.
package jot

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"syscall"

	"github.com/raftbench/raftbench/backends"
)

// Factory returns the backend "jot".
func Factory() backends.Factory {
	return backends.Factory{
		Name:         "jot",
		Summary:      "An example of a product: one server with a log file (needs jotd and --nodes 1)",
		Options:      []backends.Option{{Name: "binary", Default: "jotd", Command: true, Path: true, Help: "the server to start"}},
		Capabilities: backends.Capabilities{Replicated: true}, // it keeps its data through a restart
		Settings:     func(backends.Options) []string { return []string{"nodes"} },
		Describe:     func(backends.Options) backends.Description { return backends.Description{Library: "jotd"} },
		Product:      func(o backends.Options) backends.Product { return product{o["binary"]} },
	}
}

// The server's protocol.
type (
	request struct {
		Op, Key string
		Value   []byte
		Expect  *uint64
	}
	response struct {
		Revision uint64
		Written  bool
		Records  []struct {
			Key      string
			Value    []byte
			Revision uint64
		}
	}
)

func post(ctx context.Context, client *http.Client, address string, req request) (resp response, err error) {
	body, _ := json.Marshal(req) // it has nothing that cannot be encoded
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+address, bytes.NewReader(body))
	if err != nil {
		return resp, err
	}
	answer, err := client.Do(r)
	if err != nil {
		return resp, err
	}
	defer answer.Body.Close()
	return resp, json.NewDecoder(answer.Body).Decode(&resp)
}

type product struct{ binary string }

func (product) Limits() backends.Limits                         { return backends.Limits{MaxMembers: 1} }
func (product) Prepare(context.Context, backends.Cluster) error { return nil }
func (product) Close() error                                    { return nil }

func (p product) Command(_ backends.Cluster, s backends.Server) backends.Command {
	return backends.Command{Program: p.binary, Args: []string{"-listen", s.ClientListen, "-dir", s.Dir}}
}

func (product) Status(ctx context.Context, c backends.Cluster, s backends.Server) (backends.ServerStatus, error) {
	resp, err := post(ctx, http.DefaultClient, s.ClientListen, request{Op: "status"})
	return backends.ServerStatus{Version: "1", Leader: s.ID, Applied: resp.Revision, Members: c.Members}, err
}

func (product) Contents(ctx context.Context, _ backends.Cluster, s backends.Server, visit func(backends.Record)) (uint64, error) {
	resp, err := post(ctx, http.DefaultClient, s.ClientListen, request{Op: "all"})
	for _, r := range resp.Records {
		visit(backends.Record{Key: []byte(r.Key), Value: r.Value, Revision: r.Revision})
	}
	return resp.Revision, err
}

func (product) Dial(_ context.Context, load backends.Load) (backends.Client, error) {
	transport := &http.Transport{MaxConnsPerHost: load.Connections, MaxIdleConnsPerHost: load.Connections}
	return client{&http.Client{Transport: transport}, load.Endpoints[0]}, nil
}

type client struct {
	http    *http.Client
	address string
}

func (client) SetEndpoints([]string) error { return nil }
func (c client) Close() error              { c.http.CloseIdleConnections(); return nil }

func (c client) Do(ctx context.Context, call *backends.Call) (backends.Reply, error) {
	req := request{Op: "put", Key: string(call.Key), Value: call.Value}
	switch call.Op {
	case backends.Get:
		req.Op = "get"
	case backends.Scan:
		req.Op = "all"
	case backends.CAS:
		if req.Expect = &call.ExpectAt; call.Expect == 0 {
			req.Expect = new(uint64)
		}
	}
	if err := call.Attempt(c.address); err != nil {
		return backends.Reply{}, err
	}
	resp, err := post(ctx, c.http, c.address, req)
	if errors.Is(err, syscall.ECONNREFUSED) {
		call.Refused()
		return backends.Reply{Cause: "connection refused"}, err
	}
	return replyTo(call, resp), err
}

func replyTo(call *backends.Call, resp response) backends.Reply {
	reply := backends.Reply{Position: resp.Revision, Swapped: call.Op == backends.CAS && resp.Written}
	for _, r := range resp.Records {
		switch id := backends.StampedID(r.Value); {
		case call.Op == backends.Get: // the key's own revision, which a swap gets back as ExpectAt
			reply.Seen, reply.Value, reply.Position = id, r.Value, r.Revision
		case call.Op != backends.Scan:
			reply.Seen = id
		case r.Key >= string(call.Key) && len(reply.Items) < call.Limit:
			reply.Items = append(reply.Items, backends.Item{Key: []byte(r.Key), ID: id, Value: r.Value})
		}
	}
	return reply
}
