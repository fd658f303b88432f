package server

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/firn/firn/broker/internal/auth/certs"
	"github.com/firn/firn/broker/internal/auth/sasl"
	"github.com/firn/firn/broker/internal/config"
)

// What logins are counted under, apart from SASL's mechanisms.
const (
	byCertificate = "SSL"
	noMechanism   = "none"
)

// A guard is what a secured listener checks its clients with.
type guard struct {
	config.Listener
	certs  *certs.Source // nil without TLS, as is tls
	tls    *tls.Config
	sasl   *sasl.Server // nil without SASL
	logins []loginCounters
}

type loginCounters struct {
	mechanism         string
	succeeded, failed atomic.Int64
}

// ListenerStats is the state of a listener that has TLS or SASL.
type ListenerStats struct {
	Name        string
	Certificate *certs.Stats // nil without TLS
	Logins      []LoginStats
}

// LoginStats counts first and later logins. Mechanism is one of the listener's, "SSL" if
// it has none, or "none" for the clients that failed before they had chosen one.
type LoginStats struct {
	Mechanism         string
	Succeeded, Failed int64
}

// newGuard returns nil for a listener that takes anyone in the clear.
func newGuard(ctx context.Context, l config.Listener, credentials sasl.Lookup, logger *slog.Logger) (g *guard, err error) {
	if l.TLS == nil && l.SASL == nil {
		return nil, nil
	}
	g, logger = &guard{Listener: l, logins: []loginCounters{{mechanism: byCertificate}}}, logger.With("listener", l.Name)
	if l.TLS != nil {
		if g.certs, err = certs.OpenServer(*l.TLS, logger); err != nil {
			return nil, fmt.Errorf("listener %s: %w", l.Name, err)
		}
		g.tls = g.certs.Server()
	}
	if l.SASL != nil {
		if g.sasl, err = sasl.NewServer(ctx, *l.SASL, credentials, logger); err != nil {
			return nil, fmt.Errorf("listener %s: %w", l.Name, err)
		}
		g.logins[0].mechanism = noMechanism
		for _, mechanism := range g.sasl.Mechanisms() {
			g.logins = append(g.logins, loginCounters{mechanism: mechanism})
		}
	}
	return g, nil
}

func (g *guard) close() {
	if g != nil && g.sasl != nil {
		g.sasl.Close()
	}
}

// counters returns those of a mechanism. Any name that a client makes up shares the first.
func (g *guard) counters(mechanism string) *loginCounters {
	for i := range g.logins {
		if g.logins[i].mechanism == mechanism {
			return &g.logins[i]
		}
	}
	return &g.logins[0]
}

func (g *guard) stats() ListenerStats {
	stats := ListenerStats{Name: g.Name}
	if g.certs != nil {
		stats.Certificate = new(g.certs.Stats())
	}
	for i := range g.logins {
		c := &g.logins[i]
		stats.Logins = append(stats.Logins, LoginStats{c.mechanism, c.succeeded.Load(), c.failed.Load()})
	}
	return stats
}
