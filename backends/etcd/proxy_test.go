package etcd

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"strings"
	"sync/atomic"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/raftbench/raftbench/backends"
)

// proxy stands in front of a member, and lets a test see, hold or answer its calls by name, such as "Put".
func proxy(t *testing.T, upstream string, intercept func(call string, w http.ResponseWriter, r *http.Request, pass http.Handler)) string {
	var both, h2 http.Protocols
	both.SetHTTP1(true)
	both.SetUnencryptedHTTP2(true)
	h2.SetUnencryptedHTTP2(true)
	rpc, page := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: upstream}), httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: upstream})
	rpc.Transport = &http.Transport{Protocols: &h2}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		pass := rpc
		if r.ProtoMajor == 1 {
			pass = page
		}
		intercept(path.Base(r.URL.Path), w, r, pass)
	}))
	server.Config.Protocols = &both
	server.Start()
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func TestCredentialsGoOnlyToTheEndpoints(t *testing.T) {
	t.Parallel()
	stranger := startCluster(t, 1, nil)
	var calls, credentials atomic.Int64
	advertised := proxy(t, stranger.endpoints[0], func(call string, w http.ResponseWriter, r *http.Request, pass http.Handler) {
		if calls.Add(1); call == "Authenticate" || r.Header.Get("token") != "" {
			credentials.Add(1)
		}
		pass.ServeHTTP(w, r)
	})
	c := startCluster(t, 2, nil, "--bcrypt-cost", "4", "--advertise-client-urls", "http://"+advertised)
	c.addUser(t, "bench", "sesame")
	s := begin(t, c.with(backends.Options{optEndpoints: c.endpoints[0], optUser: "bench:sesame"}))
	d, nodes := s.Describe()
	if note := s.end(); nodes != 2 || d.Caveat != "" || !strings.Contains(note, "not watched") {
		t.Errorf("%d nodes, the caveat %q and the notes %q", nodes, d.Caveat, note)
	}
	if calls.Load() == 0 || credentials.Load() > 0 {
		t.Errorf("of %d calls to an address that the user never named, %d had credentials", calls.Load(), credentials.Load())
	}
}

func TestAWriteThatArrivesAfterTheCleanUpIsRefused(t *testing.T) {
	for name, login := range map[string]string{"by lease": "", "by claim": "bench:sesame"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, 1, nil, "--bcrypt-cost", "4")
			held := make(chan func(), 3)
			// As a paused member does, the proxy passes a write on long after its client has gone.
			slow := proxy(t, c.endpoints[0], func(call string, w http.ResponseWriter, r *http.Request, pass http.Handler) {
				if call != "Put" && call != "Txn" && call != "DeleteRange" {
					pass.ServeHTTP(w, r)
					return
				}
				body, _ := io.ReadAll(r.Body)
				r.Body = io.NopCloser(bytes.NewReader(body))
				if !bytes.Contains(body, []byte("late-")) {
					pass.ServeHTTP(w, r)
					return
				}
				later := r.Clone(context.Background())
				held <- func() { pass.ServeHTTP(httptest.NewRecorder(), later) }
				<-r.Context().Done()
			})
			options := c.with(backends.Options{optEndpoints: slow, optUser: login})
			s := begin(t, options)
			var late []func()
			for i, op := range []backends.Op{backends.Put, backends.CAS, backends.Delete} {
				s.send(backends.Request{Op: op, Key: []byte("late-" + string(rune('a'+i)))})
				late = append(late, <-held)
			}
			s.end()
			c.put(t, "/raftbench/late-c", "of the next trial")
			for _, arrive := range late {
				arrive()
			}
			if n, kept := c.count(t, ""), c.count(t, "/raftbench/late-c"); n != 1 || kept != 1 {
				t.Errorf("%d keys are there, and %d of them is the next trial's", n, kept)
			}
		})
	}
}

func TestAMemberThatTellsItsStatusOnlyToRoot(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1, nil, "--quota-backend-bytes", "4194304")
	var pageHidden atomic.Bool
	strict := proxy(t, c.endpoints[0], func(call string, w http.ResponseWriter, r *http.Request, pass http.Handler) {
		switch {
		case call == "Status":
			w.Header().Set("Content-Type", "application/grpc")
			w.Header().Set("Grpc-Status", "7")
			w.Header().Set("Grpc-Message", "etcdserver: permission denied")
		case call == "metrics" && pageHidden.Load():
			http.NotFound(w, r)
		default:
			pass.ServeHTTP(w, r)
		}
	})
	options := c.with(backends.Options{optEndpoints: strict, optQuota: "1048576"})
	s := begin(t, options)
	s.do(backends.Request{Op: backends.Put, Key: []byte("k")})
	if d, nodes := s.Describe(); d.Version == "" || nodes != 1 {
		t.Errorf("found %d nodes: %+v", nodes, d)
	}
	c.put(t, "/theirs", strings.Repeat("x", 900<<10))
	_, err := s.next()
	wantError(t, err, "80% of its quota of 1.0 MiB")
	s.end()
	pageHidden.Store(true)
	wantRefusal(t, options, "only to the role root", "upgrade etcd")
}

func TestErrorsNameTheirCauseAndEndpoint(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1, nil)
	busy := proxy(t, c.endpoints[0], func(call string, w http.ResponseWriter, r *http.Request, pass http.Handler) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		switch {
		case bytes.Contains(body, []byte("/busy")):
			w.Header().Set("Content-Type", "application/grpc")
			w.Header().Set("Grpc-Status", "8")
			w.Header().Set("Grpc-Message", "etcdserver: too many requests")
		case bytes.Contains(body, []byte("/slow")):
			w.Header().Set("Content-Type", "application/grpc")
			w.Header().Set("Grpc-Status", "14")
			w.Header().Set("Grpc-Message", "etcdserver: request timed out")
		default:
			pass.ServeHTTP(w, r)
		}
	})
	s := begin(t, c.with(backends.Options{optEndpoints: busy}))
	defer s.end()
	for key, want := range map[string]backends.Reply{
		"busy": {Outcome: backends.Failed, Cause: "too many requests"},
		"slow": {Outcome: backends.Unknown, Cause: "request timed out"},
	} {
		s.send(backends.Request{Op: backends.Put, Key: []byte(key)})
		if got, err := s.next(); got.Outcome != want.Outcome || got.Cause != want.Cause || got.Endpoint != busy {
			t.Errorf("%s ended as %+v, %v", key, got, err)
		}
	}
}

func TestOnlyAWriteThatNeverLeftMayBeSentAgain(t *testing.T) {
	t.Parallel()
	breaking := proxy(t, "", func(string, http.ResponseWriter, *http.Request, http.Handler) {})
	dropping := proxy(t, "", func(_ string, w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Content-Type", "application/grpc")
		w.Header().Set("Grpc-Status", "14")
	})
	for address, want := range map[string]bool{freeAddresses(t, 1)[0]: true, breaking: false, dropping: false} {
		client, err := new(settings).dial(address)
		check(t, err)
		defer client.Close()
		_, err = pb.NewKVClient(&connection{ClientConn: client.ActiveConnection()}).Put(t.Context(), &pb.PutRequest{Key: []byte("k")})
		if err == nil || unsent(err) != want {
			t.Errorf("got %v, want unsent %t", err, want)
		}
	}
}
