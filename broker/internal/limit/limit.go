// Package limit names the bounds that a broker puts on its clients, and keeps
// count of what each has refused.
package limit

import (
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// A Limit goes by the name of the setting that an operator would change.
type Limit string

// The limits. All are settings but Descriptors, which is ulimit -n; PendingLogins, which is
// fixed; and Shape, which is how long each kind of request may be and how much it may list.
const (
	Connections        Limit = "max.connections"
	ConnectionsPerIP   Limit = "max.connections.per.ip"
	Descriptors        Limit = "file.descriptors"
	PendingLogins      Limit = "pending.logins"
	LoginTimeout       Limit = "connection.authentication.timeout.ms"
	LoginSize          Limit = "sasl.server.max.receive.size"
	Frame              Limit = "socket.request.max.bytes"
	Shape              Limit = "request.shape"
	ReadTimeout        Limit = "socket.request.read.timeout.ms"
	WriteTimeout       Limit = "socket.response.write.timeout.ms"
	RequestMemory      Limit = "queued.max.request.bytes"
	ResponseMemory     Limit = "queued.max.response.bytes"
	ColdCache          Limit = "remote.storage.cache.bytes"
	RequestPartitions  Limit = "max.partitions.per.request"
	BrokerPartitions   Limit = "max.partitions.per.broker"
	DecompressedBatch  Limit = "max.decompressed.batch.bytes"
	DecompressedRecord Limit = "max.decompressed.message.bytes"
	ClassicGroupSize   Limit = "group.max.size"
	ConsumerGroupSize  Limit = "group.consumer.max.size"
	GroupMemory        Limit = "group.members.max.bytes"
)

var all = []Limit{
	Connections, ConnectionsPerIP, Descriptors, Frame, Shape, ReadTimeout, WriteTimeout, RequestMemory, ResponseMemory, ColdCache,
	RequestPartitions, BrokerPartitions, DecompressedBatch, DecompressedRecord, ClassicGroupSize, ConsumerGroupSize, GroupMemory,
	PendingLogins, LoginTimeout, LoginSize,
}

// Exceeded marks err as a refusal by l. The result reads as err does, and wraps it.
func (l Limit) Exceeded(err error) error { return &exceeded{err, l} }

type exceeded struct {
	error
	limit Limit
}

func (e *exceeded) Unwrap() error { return e.error }

// Of returns the limit that err is a refusal by, if it is one.
func Of(err error) (Limit, bool) {
	if e, ok := errors.AsType[*exceeded](err); ok {
		return e.limit, true
	}
	return "", false
}

// Refusals counts and logs what the limits refuse. It is safe for concurrent use.
type Refusals struct {
	logger  *slog.Logger
	tallies map[Limit]*tally // fixed
}

// Each limit has its own share of the log, so that a flood at one hides no other.
type tally struct {
	count atomic.Int64
	log   rate.Sometimes
}

// NewRefusals returns Refusals with every count at zero.
func NewRefusals(logger *slog.Logger) *Refusals {
	r := &Refusals{logger: logger, tallies: make(map[Limit]*tally, len(all))}
	for _, l := range all {
		r.tallies[l] = &tally{log: rate.Sometimes{First: 3, Interval: 10 * time.Second}}
	}
	return r
}

// Note records err if it is a refusal by a limit, and reports whether it is.
func (r *Refusals) Note(err error, client string) bool {
	l, ok := Of(err)
	if ok {
		t := r.tallies[l]
		count := t.count.Add(1)
		t.log.Do(func() {
			r.logger.Warn("a client is over a limit", "limit", l, "client", client, "error", err, "so_far", count)
		})
	}
	return ok
}

// Counts returns the refusals by each limit.
func (r *Refusals) Counts() map[Limit]int64 {
	counts := make(map[Limit]int64, len(all))
	for l, t := range r.tallies {
		counts[l] = t.count.Load()
	}
	return counts
}
