// Package web is a broker's HTTP listener: its console, metrics and profiles, and
// the probes that tell whether it is alive and whether it is ready.
package web

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/firn/firn/broker/internal/auth/certs"
	"github.com/firn/firn/broker/internal/config"
)

// A client that is slow, or never finishes, must not hold a connection for good.
const (
	readTimeout    = 10 * time.Second
	writeTimeout   = 30 * time.Second
	idleTimeout    = 2 * time.Minute
	closeGrace     = time.Second
	maxHeaderBytes = 64 << 10
	maxScrapes     = 8 // at once
)

// Server serves /metrics, /healthz, /readyz, the console and, if asked to, /debug/pprof/.
type Server struct {
	listener net.Listener
	http     *http.Server
	serving  sync.WaitGroup

	certificate *certs.Source // nil for plain HTTP
	gate        *gate         // nil without a password

	// These are nil until the broker is ready.
	sources atomic.Pointer[Sources]
	console atomic.Pointer[http.Handler]
}

// Listen binds http.listener and serves at once, so that a probe can tell a broker that
// is recovering its logs from one that is dead. It keeps at most that many connections.
func Listen(settings *config.Broker, connections int, logger *slog.Logger) (s *Server, err error) {
	s = &Server{gate: newGate(settings.HTTP)}
	if settings.HTTP.TLS != nil {
		if s.certificate, err = certs.OpenServer(*settings.HTTP.TLS, logger); err != nil {
			return nil, fmt.Errorf("the HTTP listener: %w", err)
		}
	}
	if s.listener, err = net.Listen("tcp", settings.HTTPListener); err != nil {
		return nil, fmt.Errorf("cannot open the HTTP listener (stop what holds its address, or change http.listener): %w", err)
	}
	if s.certificate != nil {
		s.listener = tls.NewListener(s.listener, s.certificate.Server())
	}

	faults := log.New(faultLog{logger}, "", 0)
	s.http = &http.Server{
		Handler:        s.routes(settings.Pprof, faults),
		ReadTimeout:    readTimeout,
		WriteTimeout:   writeTimeout,
		IdleTimeout:    idleTimeout,
		MaxHeaderBytes: maxHeaderBytes,
		ErrorLog:       faults,
		ConnState:      (&crowd{most: connections}).note,
	}
	s.serving.Go(func() {
		if err := s.http.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
			logger.Error("the HTTP listener has stopped", "error", err)
		}
	})
	return s, nil
}

// routes puts all but the probes behind the password. Those say one word, and
// what sends them seldom can keep a secret.
func (s *Server) routes(profiles bool, faults *log.Logger) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		collector{s},
	)
	// Never http.DefaultServeMux, on which imported packages serve the command line.
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{
		ErrorLog:            faults,
		ErrorHandling:       promhttp.ContinueOnError,
		MaxRequestsInFlight: maxScrapes,
	}))
	mux.HandleFunc("/", s.serveConsole)
	if profiles {
		routeProfiles(mux)
	}

	open := http.NewServeMux()
	open.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	open.HandleFunc("GET /readyz", s.serveReady)
	open.Handle("/", s.gate.before(mux))
	return open
}

// faultLog takes net/http's complaints. Any stranger can fail a handshake as often as
// it likes, so those are no warnings.
type faultLog struct{ logger *slog.Logger }

func (f faultLog) Write(line []byte) (int, error) {
	level := slog.LevelWarn
	if bytes.HasPrefix(line, []byte("http: TLS handshake error")) {
		level = slog.LevelDebug
	}
	f.logger.Log(context.Background(), level, string(bytes.TrimSpace(line)))
	return len(line), nil
}

// Addr returns the bound address, as host:port.
func (s *Server) Addr() string { return s.listener.Addr().String() }

// Ready declares the broker registered and recovered, and adds its metrics to
// those of the process. No outage of etcd or the bucket takes that back: the
// hot tier serves through both, so clients should keep coming.
func (s *Server) Ready(sources Sources) { s.sources.Store(&sources) }

// Show has the console answer for every path that is not the Server's own.
func (s *Server) Show(console http.Handler) { s.console.Store(&console) }

func (s *Server) serveConsole(w http.ResponseWriter, r *http.Request) {
	console := s.console.Load()
	if console == nil {
		http.Error(w, "starting", http.StatusServiceUnavailable)
		return
	}
	(*console).ServeHTTP(w, r)
}

func (s *Server) serveReady(w http.ResponseWriter, _ *http.Request) {
	if s.sources.Load() == nil {
		http.Error(w, "starting", http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ready")
}

// Close stops serving, after a moment for the requests in hand.
func (s *Server) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), closeGrace)
	defer cancel()
	if s.http.Shutdown(ctx) != nil {
		s.http.Close()
	}
	s.serving.Wait()
}
