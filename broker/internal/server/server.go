// Package server accepts Kafka connections, cuts them into requests for a
// Handler, and sends the answers back in order.
//
// A request is handled on its connection's goroutine. Only an answer that must
// wait, for a flush or for replicas, is passed to a second one, so that the
// produce requests behind it are appended meanwhile.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/firn/firn/broker/internal/config"
	"github.com/firn/firn/protocol"
)

const (
	// acceptPause is the rest after a failed accept, most often for want of
	// file descriptors, which only time can mend.
	acceptPause = 100 * time.Millisecond

	// frameTimeout is the time for one frame to cross a connection, either way.
	// Clients give a request up in half of it.
	frameTimeout = time.Minute

	// closeGrace is how long Close lets the requests in hand go on.
	closeGrace = 5 * time.Second
)

// Config says where a Server listens and what it takes.
type Config struct {
	Listeners []config.Listener
	Network   config.Network
	Table     *protocol.Table
	// Logger receives the reasons for dropped connections. Nil discards them.
	Logger *slog.Logger
}

// A Server serves the Kafka protocol on several listeners.
type Server struct {
	network   config.Network
	table     *protocol.Table
	logger    *slog.Logger
	listeners []listener
	budget    budget
	counters  *counters
	dropLog   rate.Sometimes // a client that reconnects at once must not flood the log

	// Close ends serving at once, which stops reads and long polls, and working
	// after a grace period, which stops all else.
	serving, working         context.Context
	stopServing, stopWorking context.CancelFunc
	goroutines               sync.WaitGroup
}

type listener struct {
	net.Listener
	name string
}

// Listen binds every listener. Clients can connect from then on, but get no
// answer until Serve.
func Listen(cfg Config) (*Server, error) {
	s := &Server{
		network:  cfg.Network,
		table:    cfg.Table,
		logger:   cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)),
		budget:   budget{limit: cfg.Network.MemoryBytes},
		counters: newCounters(cfg.Table),
		dropLog:  rate.Sometimes{First: 10, Interval: time.Second},
	}
	s.working, s.stopWorking = context.WithCancel(context.Background())
	s.serving, s.stopServing = context.WithCancel(s.working)
	for _, want := range cfg.Listeners {
		l, err := net.Listen("tcp", want.Bind)
		if err != nil {
			s.Close()
			return nil, fmt.Errorf("cannot open listener %s: %w; free that address, or set listeners to another", want.Name, err)
		}
		s.listeners = append(s.listeners, listener{l, want.Name})
	}
	return s, nil
}

// Addrs returns the bound addresses, in the order of the listeners.
func (s *Server) Addrs() []*net.TCPAddr {
	addrs := make([]*net.TCPAddr, len(s.listeners))
	for i, l := range s.listeners {
		addrs[i] = l.Addr().(*net.TCPAddr)
	}
	return addrs
}

// Serve starts passing requests to h, and returns. Call it once.
func (s *Server) Serve(h Handler) {
	for _, l := range s.listeners {
		s.goroutines.Go(func() { s.accept(l, h) })
	}
}

func (s *Server) accept(l listener, h Handler) {
	failing := false
	for {
		conn, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err == nil {
			s.goroutines.Go(newConnection(s, conn, l.name, h).serve)
		} else {
			if !failing {
				s.logger.Warn("cannot accept connections", "listener", l.name, "error", err)
			}
			time.Sleep(acceptPause)
		}
		failing = err != nil
	}
}

// Close stops taking requests, ends long polls, and gives the other requests
// in hand a few seconds to be answered. It returns once the Handler is no
// longer in use.
func (s *Server) Close() {
	for _, l := range s.listeners {
		l.Close()
	}
	s.stopServing()
	grace := time.AfterFunc(closeGrace, s.stopWorking)
	s.goroutines.Wait()
	grace.Stop()
	s.stopWorking()
}
