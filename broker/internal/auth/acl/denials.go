package acl

import (
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/firn/firn/broker/internal/meta"
)

const (
	// The log takes a burst of denials, as from a client that is being set up, and then one a second.
	logBurst = 20
	logEvery = time.Second

	// maxLoggedName is above any topic's length. A request can carry 32 KiB.
	maxLoggedName = 256
)

// denials counts what Check refuses, and logs some of it.
type denials struct {
	logger *slog.Logger
	budget *rate.Limiter
	counts [len(kinds)]atomic.Int64
}

func newDenials(logger *slog.Logger) *denials {
	return &denials{logger: logger, budget: rate.NewLimiter(rate.Every(logEvery), logBurst)}
}

// note returns the error for the client.
func (d *denials) note(c Client, op Operation, r Resource) error {
	kind, count := kinds[r.kind], d.counts[r.kind].Add(1)
	if d.budget.Allow() {
		d.logger.Warn("denied access", "principal", c.principal, "client", c.addr, "operation", op,
			"resource", kind.wire, "name", r.name[:min(len(r.name), maxLoggedName)], "so_far", count)
	}
	return meta.Refuse(kind.refusal, "%s is not authorized for %s on this %s", c.principal, op, kind.noun)
}

// Stats is what an Authorizer has done since it was made.
type Stats struct {
	// Denials has every type of resource: topic, group, cluster and transactional_id.
	Denials map[string]int64
}

// Stats of a nil Authorizer are empty.
func (a *Authorizer) Stats() Stats {
	if a == nil {
		return Stats{}
	}
	s := Stats{Denials: map[string]int64{}}
	for k := range kinds {
		s.Denials[strings.ToLower(kinds[k].wire.String())] = a.denials.counts[k].Load()
	}
	return s
}
