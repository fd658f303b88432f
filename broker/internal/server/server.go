// Package server accepts Kafka connections, cuts them into requests for a
// Handler, and sends the answers back in order.
//
// A request is handled on its connection's goroutine. Only an answer that must
// wait, for a flush or for replicas, is passed to a second one, so that the
// produce requests behind it are appended meanwhile.
//
// On a listener with TLS or SASL a connection first logs in. Until then it reaches the
// Handler only with ApiVersions, and has no share in what the other connections may use.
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

	"github.com/firn/firn/broker/internal/auth"
	"github.com/firn/firn/broker/internal/auth/sasl"
	"github.com/firn/firn/broker/internal/config"
	"github.com/firn/firn/broker/internal/limit"
	"github.com/firn/firn/protocol"
)

const (
	// acceptPause is the rest after a failed accept, most often for want of
	// file descriptors, which only time can mend.
	acceptPause = 100 * time.Millisecond

	// brokersBytes is the least that other brokers' connections may hold. They have a
	// ledger of their own, so that no client and no setting can hold them up.
	brokersBytes = 1 << 30

	// closeGrace is how long Close lets the requests in hand go on.
	closeGrace = 5 * time.Second
)

// Config says where a Server listens and what it takes.
type Config struct {
	Listeners   []config.Listener
	Network     config.Network
	Table       *protocol.Table
	Descriptors Descriptors
	// BrokerListener names the inter-broker listener. Alone is set if there can be no
	// other broker.
	BrokerListener string
	Alone          bool
	// MayBeBroker judges a client of that listener which says that it is one. Nil believes all.
	MayBeBroker func(p auth.Principal, host string) bool
	// Credentials finds SCRAM's users.
	Credentials sasl.Lookup
	// CacheStarved reports whether cold reads wait for memory that answers hold.
	CacheStarved func() bool
	Refusals     *limit.Refusals
	// Logger receives the reasons for dropped connections. Nil discards them.
	Logger *slog.Logger
}

// A Server serves the Kafka protocol on several listeners.
type Server struct {
	network                  config.Network
	table                    *protocol.Table
	logger                   *slog.Logger
	listeners                []listener
	started                  time.Time
	door                     *door
	budget, brokersBudget    budget
	clientsHold, brokersHold *ledger
	cacheStarved             func() bool
	refusals                 *limit.Refusals
	counters                 *counters
	mayBeBroker              func(auth.Principal, string) bool
	// A client that reconnects at once must not flood the log.
	dropLog, denialLog, pretenderLog rate.Sometimes

	// Close ends serving at once, which stops reads and long polls, and working
	// after a grace period, which stops all else.
	serving, working         context.Context
	stopServing, stopWorking context.CancelFunc
	goroutines               sync.WaitGroup
}

type listener struct {
	net.Listener
	name  string
	guard *guard // nil unless it has TLS or SASL
	// protected is Kafka's word for the inter-broker listener of a broker that has
	// several. Brokers is set if other brokers may connect to it.
	protected, brokers bool
}

// Listen binds every listener. Clients can connect from then on, but get no
// answer until Serve. Ctx bounds the first reading of OAUTHBEARER's keys.
func Listen(ctx context.Context, cfg Config) (*Server, error) {
	s := &Server{
		network:       cfg.Network,
		table:         cfg.Table,
		logger:        cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)),
		budget:        budget{limit: cfg.Network.MemoryBytes},
		brokersBudget: budget{limit: cfg.Network.MemoryBytes},
		started:       time.Now(),
		door:          newDoor(cfg.Descriptors),
		clientsHold:   newLedger(cfg.Network.ResponseBytes),
		brokersHold:   newLedger(max(cfg.Network.ResponseBytes, brokersBytes)),
		cacheStarved:  cfg.CacheStarved,
		refusals:      cfg.Refusals,
		counters:      newCounters(cfg.Table),
		dropLog:       rate.Sometimes{First: 10, Interval: time.Second},
		denialLog:     rate.Sometimes{First: 100, Interval: time.Second},
		pretenderLog:  rate.Sometimes{First: 3, Interval: 10 * time.Second},
		mayBeBroker:   cfg.MayBeBroker,
	}
	s.working, s.stopWorking = context.WithCancel(context.Background())
	s.serving, s.stopServing = context.WithCancel(s.working)
	for _, want := range cfg.Listeners {
		g, err := newGuard(ctx, want, cfg.Credentials, s.logger)
		if err != nil {
			s.Close()
			return nil, err
		}
		l, err := net.Listen("tcp", want.Bind)
		if err != nil {
			g.close()
			s.Close()
			return nil, fmt.Errorf("cannot open listener %s: %w; free that address, or set listeners to another", want.Name, err)
		}
		inter := want.Name == cfg.BrokerListener
		s.listeners = append(s.listeners, listener{Listener: l, name: want.Name, guard: g, protected: inter && len(cfg.Listeners) > 1, brokers: inter && !cfg.Alone})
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
			s.welcome(newConnection(s, conn, l, h))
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
	for _, l := range s.listeners {
		l.guard.close()
	}
}
