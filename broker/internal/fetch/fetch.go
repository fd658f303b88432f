// Package fetch answers Fetch requests: sessions, long polls, byte limits and who may read what.
//
// Every request runs in a session, which lasts for that request alone unless the client asks to
// keep it and there is room. A session watches its partitions and reads only those that are due,
// so a request costs what has changed, not what is subscribed.
package fetch

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth"
	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/quota"
	"github.com/firn/firn/broker/internal/replica"
	"github.com/firn/firn/protocol"
	"github.com/firn/firn/tier"
)

// Session epochs with a meaning of their own. Both end the session that the request names.
const (
	epochOpen = 0  // a full fetch that asks for a new session
	epochNone = -1 // a full fetch that asks for none
)

const (
	firstVersionWithRack    = 11
	firstVersionByID        = 13
	firstVersionWithProcess = 15
)

// Config holds the broker's limits on fetches.
type Config struct {
	MaxBytes          int // fetch.max.bytes: of records in one response, unless its first batch is larger
	SessionSlots      int // max.incremental.fetch.session.cache.slots
	SessionPartitions int // max.partitions.per.request: of a consumer's session
}

// Partition is what a fetch needs of a *replica.Partition.
type Partition interface {
	Read(replica.Read) (replica.Fetched, error)
	Watch(tier.Watcher, replica.Reader)
	// Unwatch returns once the watcher can no longer be woken.
	Unwatch(tier.Watcher)
}

// Replicas is what a fetch needs of a *replica.Manager.
type Replicas[P Partition] interface {
	Partition(topic string, index int32) (P, error)
	PartitionByID(id meta.TopicID, index int32) (P, error)
	Image() *meta.Image
}

// Caller is the sender of a request. The zero value may read everything, without limit.
type Caller struct {
	Principal auth.Principal
	Access    acl.Client
	Grant     quota.Grant
}

func (c Caller) terms(req *kmsg.FetchRequest) terms {
	return terms{owner: c.Principal, follows: readerOf(req).Follows(), byID: req.Version >= firstVersionByID}
}

// Fetcher answers the Fetch requests of one broker. It is safe for concurrent use, and runs no
// goroutines of its own.
type Fetcher struct {
	maxBytes, maxEntries int
	find                 finder
	image                func() *meta.Image
	sessions             *cache
	spares               sync.Pool // of *session
}

// finder looks a partition up by topic id, or else by topic name.
type finder func(k key, byID bool) (Partition, error)

// New returns a Fetcher that reads from replicas.
func New[P Partition](cfg Config, replicas Replicas[P]) *Fetcher {
	find := func(k key, byID bool) (Partition, error) {
		if byID {
			return replicas.PartitionByID(k.id, k.index)
		}
		return replicas.Partition(k.name, k.index)
	}
	return &Fetcher{
		maxBytes: cfg.MaxBytes, maxEntries: cfg.SessionPartitions,
		find: find, image: replicas.Image, sessions: newCache(cfg.SessionSlots, maxCacheBytes),
	}
}

// Fetch answers req, after waiting for records as long as req allows and ctx lasts. The caller
// must write or release the response.
//
// A throttled request is answered at once, with no partitions. As in Kafka, a full one then
// gets no session, and an incremental one changes its session as any other would.
func (f *Fetcher) Fetch(ctx context.Context, req *kmsg.FetchRequest, c Caller) (resp *protocol.FetchResponse) {
	if req.SessionEpoch == epochOpen || req.SessionEpoch == epochNone {
		resp = f.full(ctx, req, c)
	} else {
		resp = f.incremental(ctx, req, c)
	}
	resp.ThrottleMillis = int32(c.Grant.Throttle.Milliseconds())
	return resp
}

// Close ends all sessions. Call it once no fetch is running.
func (f *Fetcher) Close() { f.sessions.clear() }

// readerOf takes only the newest way of naming a follower, which names its process too.
func readerOf(req *kmsg.FetchRequest) replica.Reader {
	r := replica.Reader{Rack: req.Rack, AnyReplica: req.Version >= firstVersionWithRack, Stable: req.IsolationLevel == ReadCommitted}
	if state := req.ReplicaState; req.Version >= firstVersionWithProcess && state.ID >= 0 {
		r.Follower.ID, r.Follower.Start, r.Connection = state.ID, state.Epoch, protocol.ConnectionOf(req)
	}
	return r
}

func (f *Fetcher) full(ctx context.Context, req *kmsg.FetchRequest, c Caller) *protocol.FetchResponse {
	f.sessions.drop(req.SessionID, c.Principal)
	if c.Grant.Throttle > 0 {
		return new(protocol.FetchResponse)
	}
	s := newSession(f, c.terms(req), readerOf(req))
	s.clear(clearanceOf(c.Access, req))
	s.subscribe(req.Topics)
	resp := f.poll(ctx, s, req, c.Grant)
	// One that was only cut short needs its session most: the next would be as wide.
	awaited := ctx.Err() == nil || errors.Is(context.Cause(ctx), context.DeadlineExceeded)
	// A follower's session has privileges, which the mere claim to be one must not bring.
	if req.SessionEpoch == epochOpen && awaited && s.follows == Replicates(c.Access, req) {
		resp.SessionID = f.sessions.admit(s, time.Now())
	}
	if resp.SessionID == 0 {
		s.recycle()
	}
	return resp
}

func (f *Fetcher) incremental(ctx context.Context, req *kmsg.FetchRequest, c Caller) *protocol.FetchResponse {
	s, refusal := f.sessions.take(req.SessionID, req.SessionEpoch, c.terms(req))
	if refusal != nil {
		return &protocol.FetchResponse{ErrorCode: refusal.Code}
	}
	s.reader.Rack, s.reader.AnyReplica = req.Rack, req.Version >= firstVersionWithRack
	s.clear(clearanceOf(c.Access, req))
	s.isolate(req.IsolationLevel == ReadCommitted)
	s.subscribe(req.Topics)
	s.forget(req.ForgottenTopics)
	if len(s.entries) > f.maxEntries && !s.follows {
		// The client then names them all at once, and is refused: with the setting's name if that
		// has been lowered, and else by a closed connection, as no request may list so many.
		f.sessions.drop(req.SessionID, c.Principal)
		f.sessions.putBack(req.SessionID, s, time.Now())
		return &protocol.FetchResponse{ErrorCode: kerr.FetchSessionIDNotFound.Code}
	}
	var resp *protocol.FetchResponse
	if c.Grant.Throttle > 0 {
		s.postpone()
		resp = new(protocol.FetchResponse)
	} else {
		resp = f.poll(ctx, s, req, c.Grant)
	}
	if len(s.entries) > 0 {
		resp.SessionID = req.SessionID
	}
	f.sessions.putBack(req.SessionID, s, time.Now())
	return resp
}
