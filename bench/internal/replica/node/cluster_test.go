package node

import (
	"encoding/binary"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/backends/customraft"
	"github.com/raftbench/raftbench/backends/dragonboat"
	"github.com/raftbench/raftbench/backends/etcdraft"
	"github.com/raftbench/raftbench/backends/hashicorp"
	"github.com/raftbench/raftbench/bench/internal/generator/client"
	"github.com/raftbench/raftbench/bench/internal/machine/agent"
	"github.com/raftbench/raftbench/bench/internal/replica/wire"
)

var libraries = []backends.Factory{customraft.Factory(), etcdraft.Factory(), dragonboat.Factory(), hashicorp.Factory()}

const waitLimit = time.Minute

// trio is three nodes in this process.
type trio struct {
	t       *testing.T
	factory backends.Factory
	configs []Config
	nodes   []*Node // nil while stopped
}

func onEveryBackend(t *testing.T, policy SnapshotPolicy, test func(*testing.T, *trio)) {
	for _, f := range libraries {
		t.Run(f.Name, func(t *testing.T) {
			t.Parallel()
			test(t, newTrio(t, f, policy, false))
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newTrio(t *testing.T, f backends.Factory, policy SnapshotPolicy, pack bool) *trio {
	return newTrioWith(t, f, Config{Snapshot: policy, Pack: pack})
}

// newTrioWith fills in the rest of each node's configuration.
func newTrioWith(t *testing.T, f backends.Factory, cfg Config) *trio {
	host, err := agent.NewLocal("test", netip.MustParseAddr("127.0.0.1"), t.TempDir(), nil)
	must(t, err)
	dir, err := host.Begin(t.Context())
	must(t, err)
	ports, err := host.Reserve(t.Context(), 6)
	must(t, err)
	c := &trio{t: t, factory: f, nodes: make([]*Node, 3)}
	t.Cleanup(func() {
		for i := range c.nodes {
			c.stop(i)
		}
		must(t, host.Close())
	})
	members := []backends.Member{{ID: 1, Address: ports[0]}, {ID: 2, Address: ports[1]}, {ID: 3, Address: ports[2]}}
	for i, m := range members {
		cfg.ID, cfg.Options, cfg.Dir = m.ID, f.Defaults(), filepath.Join(dir, fmt.Sprint(m.ID))
		cfg.Listen, cfg.Address, cfg.ClientListen, cfg.Token, cfg.Members = m.Address, m.Address, ports[3+i], "token", members
		cfg.Heartbeat, cfg.ElectionTimeout, cfg.Fsync = 30*time.Millisecond, 300*time.Millisecond, true
		c.configs = append(c.configs, cfg)
		c.start(i)
	}
	return c
}

func (c *trio) start(i int) {
	n, err := Start(c.configs[i], c.factory, slog.New(slog.DiscardHandler))
	must(c.t, err)
	c.nodes[i] = n
}

func (c *trio) stop(i int) {
	if n := c.nodes[i]; n != nil {
		c.nodes[i] = nil
		must(c.t, n.Close())
	}
}

func (c *trio) await(what string, done func() bool) {
	c.t.Helper()
	for began := time.Now(); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Since(began) > waitLimit {
			c.t.Fatalf("waited in vain for %s", what)
		}
	}
}

func (c *trio) leader() (leader int) {
	c.t.Helper()
	c.await("a leader", func() bool {
		for i, n := range c.nodes {
			if leader = i; n != nil && n.groups[0].leads.Load() {
				return true
			}
		}
		return false
	})
	return leader
}

// digest waits until the running nodes have applied the same, and returns the first group's digest.
func (c *trio) digest() (sum string) {
	c.t.Helper()
	c.await("one digest", func() bool {
		digests := map[string]bool{}
		for _, n := range c.nodes {
			if n != nil {
				d := n.Digests()
				digests[fmt.Sprint(d)], sum = true, d[0].Sum
			}
		}
		return len(digests) == 1
	})
	return sum
}

// caller makes one request at a time through the real client.
type caller struct {
	t       *testing.T
	client  *client.Client
	next    uint64
	replies chan string
}

func (c *trio) client(connections, inFlight int, deliver func([]backends.Reply)) *client.Client {
	nodes := map[backends.NodeID]string{}
	for _, cfg := range c.configs {
		nodes[cfg.ID] = cfg.ClientListen
	}
	cl, err := client.New(client.Config{
		Number: 1, Token: "token", Nodes: nodes, RetryAfter: 100 * time.Millisecond, Connections: connections, InFlight: inFlight,
		Groups: c.configs[0].Groups, TLS: c.configs[0].TLS, ReadsAny: c.configs[0].ReadsAny,
	}, deliver)
	must(c.t, err)
	c.t.Cleanup(func() { must(c.t, cl.Close()) })
	return cl
}

func (c *trio) caller() *caller {
	cl := &caller{t: c.t, next: wire.FirstID(1), replies: make(chan string, 1)}
	cl.client = c.client(1, 1, func(replies []backends.Reply) {
		for _, r := range replies {
			r.Position = 0 // each library has entries of its own
			cl.replies <- fmt.Sprintf("%+v", r)
		}
	})
	return cl
}

func (cl *caller) do(req backends.Request) string {
	req.ID = cl.next
	cl.next++
	cl.client.Send([]backends.Request{req})
	select {
	case reply := <-cl.replies:
		return reply
	case <-time.After(waitLimit):
		cl.t.Fatalf("no reply to %+v", req)
		return ""
	}
}

// attempt sends one request to one node on a connection of its own.
func (c *trio) attempt(i int, token string, session uint32, low uint64, req backends.Request) (reply wire.Reply, err error) {
	socket, err := net.Dial("tcp", c.configs[i].ClientListen)
	must(c.t, err)
	defer socket.Close()
	must(c.t, socket.SetDeadline(time.Now().Add(waitLimit)))
	hello := wire.AppendRequest(nil, &backends.Request{Op: wire.Hello, Value: []byte(token)})
	hello = wire.AppendRequest(hello, &backends.Request{Op: wire.Ask}) // to hear if the leader changes
	if _, err := socket.Write(append(hello, frame(session, low, req)...)); err != nil {
		return reply, err
	}
	for { // a new leader also answers earlier writes as it applies them
		if reply, err = readReply(socket); err != nil || reply.ID == req.ID || reply.Status == wire.Deposed {
			return reply, err
		}
	}
}

func frame(session uint32, low uint64, req backends.Request) []byte {
	b := wire.AppendRequest(nil, &req)
	wire.Stamp(b, session, uint32(req.ID-low))
	return b
}

func readReply(r io.Reader) (reply wire.Reply, err error) {
	var size uint32
	if err := binary.Read(r, binary.LittleEndian, &size); err != nil {
		return reply, err
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(r, body); err != nil {
		return reply, err
	}
	return reply, reply.Decode(body)
}

// insist repeats an attempt on whoever leads until the state machine has answered it.
func (c *trio) insist(session uint32, low uint64, req backends.Request) (reply wire.Reply) {
	c.t.Helper()
	c.await("an answer", func() bool {
		var err error
		reply, err = c.attempt(c.leader(), "token", session, low, req)
		return err == nil && (reply.Status < wire.Welcome || reply.Status > wire.Busy)
	})
	return reply
}

// connectTo starts a node with one event loop, and opens connections to it.
func connectTo(t *testing.T, cfg Config, factory backends.Factory, connections int) *gathering {
	cfg.ID, cfg.Dir, cfg.ClientListen = 1, t.TempDir(), "127.0.0.1:0"
	n, err := Start(cfg, factory, slog.New(slog.DiscardHandler))
	must(t, err)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	n.workers.Go(func() { _ = n.serveClients(l, 1) })
	t.Cleanup(func() { must(t, n.Close()) })
	g := &gathering{t: t, node: n, address: l.Addr().String()}
	for i := range connections {
		socket, err := net.Dial("tcp", g.address)
		must(t, err)
		t.Cleanup(func() { socket.Close() })
		g.sockets = append(g.sockets, socket)
		must(t, socket.SetDeadline(time.Now().Add(waitLimit)))
		_, err = socket.Write(slices.Concat(frame(0, 0, backends.Request{Op: wire.Hello}), frame(0, 0, backends.Request{Op: wire.Ask})))
		must(t, err)
		g.expect(i, wire.Welcome, 0)
		g.expect(i, wire.Leaders, 0)
	}
	return g
}
