package exporter

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// longestInterval is Prometheus's default time between scrapes.
const longestInterval = time.Minute

// Server serves Metrics at /metrics.
type Server struct {
	Metrics
	URL string

	http     *http.Server
	scraping sync.Mutex
	last     time.Time     // of the latest scrape
	interval time.Duration // between the latest two
	next     chan struct{} // is closed when a scrape that starts from now on has been answered
}

// Listen starts to serve at HOST:PORT. A bare :PORT is on loopback.
func Listen(address string) (*Server, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil || port == "" {
		return nil, fmt.Errorf("%q is not an address such as :9464, which is on loopback, or 0.0.0.0:9464", address)
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port))
	if err != nil {
		return nil, err
	}
	s := &Server{URL: fmt.Sprintf("http://%s/metrics", listener.Addr()), next: make(chan struct{})}
	s.http = &http.Server{Handler: s.handler(), ReadHeaderTimeout: 10 * time.Second, WriteTimeout: 10 * time.Second}
	go s.http.Serve(listener) //nolint:errcheck // it ends only with Close
	return s, nil
}

func (s *Server) handler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(&s.Metrics)
	metrics := promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError, MaxRequestsInFlight: 8})
	mux := http.NewServeMux()
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, r *http.Request) {
		defer close(s.beginScrape())
		metrics.ServeHTTP(w, r)
	})
	return mux
}

func (s *Server) beginScrape() (answered chan struct{}) {
	s.scraping.Lock()
	defer s.scraping.Unlock()
	if !s.last.IsZero() {
		s.interval = time.Since(s.last)
	}
	answered, s.next, s.last = s.next, make(chan struct{}), time.Now()
	return answered
}

// AwaitScrape waits for one more scrape, so that the run's final counts are not lost. It gives up once that scrape is a
// whole interval overdue, and does not wait if there has never been one. announce is called if it does wait.
func (s *Server) AwaitScrape(ctx context.Context, announce func(atMost time.Duration)) {
	const usualInterval = 15 * time.Second // assumed after a single scrape
	s.scraping.Lock()
	next, last, interval := s.next, s.last, min(cmp.Or(s.interval, usualInterval), longestInterval)
	s.scraping.Unlock()
	left := time.Until(last.Add(2*interval + time.Second))
	if left <= 0 || ctx.Err() != nil {
		return
	}
	announce(left)
	select {
	case <-next:
	case <-time.After(left):
	case <-ctx.Done():
	}
}

// Close stops serving, once the scrapes under way have been sent.
func (s *Server) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if s.http.Shutdown(ctx) != nil {
		_ = s.http.Close() // only a stalled scraper is cut off
	}
}
