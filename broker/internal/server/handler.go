package server

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth"
	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/protocol"
)

// A Handler answers the requests of all connections, one at a time for each.
type Handler interface {
	// Handle carries out a request. An error closes the connection, after the
	// answers before it have been sent. A Handler returns soon after ctx ends,
	// with an answer if it has one. If the cause is context.DeadlineExceeded, the
	// client is still there.
	Handle(ctx context.Context, req Request) (Answer, error)
}

// A Request is a decoded frame.
type Request struct {
	Header protocol.Header
	// Body belongs to the Handler, except for the records of a produce request,
	// which are overwritten once Handle returns. It is empty for an ApiVersions
	// request whose Header has a version outside the table.
	Body kmsg.Request
	// Listener is the name of the listener that the client connected to.
	Listener string
	// Host is the client's IP address.
	Host string
	// Principal is who the client has shown itself to be, or else [auth.Anonymous]. It is
	// empty for an ApiVersions before the login, the only request that comes so early.
	Principal auth.Principal
	// Memo lasts as long as the connection, for the Handler's authorizer.
	Memo *acl.Memo
	// Broker is set if the client says that it is another broker, on the inter-broker
	// listener, and its principal may be one.
	Broker bool
	// Size is the length of its frame, and Partitions how many it names.
	Size, Partitions int
	// Hold reserves memory until the answer has been sent. Handle calls it before it
	// makes anything far larger than the request. It may wait for room. After an error
	// the connection is closed, and no answer matters.
	Hold func(bytes int) error
	// Flush sends the answers before this one that are ready. Handle calls it before a
	// produce request waits; for any other they have gone already.
	Flush func()
}

// An Answer is the outcome of a request.
type Answer interface {
	// Pending reports whether Await must be called before Send.
	Pending() bool
	// Await completes the answer, or makes it an error when ctx ends.
	Await(ctx context.Context)
	// Failed reports whether the answer carries an error code.
	Failed() bool
	// Send adds the response, if the request takes one, to w. It is the last
	// call, and is made even on a broken connection, so it frees what the
	// answer holds.
	Send(w *protocol.Writer, to protocol.Header) error
}

// A Throttler is an Answer that may hold its client to a quota.
type Throttler interface {
	// Throttle is for how long, from the moment that Handle returns, nothing more is read
	// from the connection. It is called once, before Await and Send.
	Throttle() time.Duration
}
