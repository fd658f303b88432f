package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth"
	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/server"
	"github.com/firn/firn/protocol"
)

const (
	// defaultTimeout stands in where a request has no timeout. Kafka reads zero
	// as "expired", but the clients that send it have merely left it unset.
	defaultTimeout = 30 * time.Second
	// maxTimeout bounds the work done for a client that may be long gone.
	maxTimeout = 5 * time.Minute

	// untimed is for requests that have no timeout field. It is below the ten
	// seconds after which the least patient clients hang up.
	untimed = 8 * time.Second

	// maxMessage cuts error messages, which may quote what a client sent.
	maxMessage = 1 << 10
)

// A call is one request on its way through a Handler, and then its answer.
type call struct {
	*Handler
	complete
	header    protocol.Header
	listener  string
	host      string // the client's IP address
	principal auth.Principal
	client    acl.Client
	resp      kmsg.Response
	failed    atomic.Bool
	// parting closes the connection after the answer. librdkafka asks its way on
	// whatever connection it has, and would never leave an isolated broker.
	parting bool

	reserve func(bytes int) error // server.Request's Hold
	evicted error                 // set once that has failed: resp is then incomplete, and must not be sent
}

func (h *Handler) newCall(req server.Request) *call {
	return &call{
		Handler: h, header: req.Header, listener: req.Listener, host: req.Host,
		principal: req.Principal, client: h.access.Recall(req.Memo, req.Principal, req.Host),
		reserve: req.Hold, resp: req.Body.ResponseKind(),
	}
}

// hold comes before an answer grows far larger than its request, and reports whether
// it is worth going on.
func (c *call) hold(bytes int) bool {
	if c.evicted == nil {
		c.evicted = c.reserve(bytes)
	}
	return c.evicted == nil
}

// complete is part of every server.Answer that has nothing to wait for.
type complete struct{}

func (complete) Pending() bool         { return false }
func (complete) Await(context.Context) {}

func (c *call) Failed() bool { return c.failed.Load() }

func (c *call) Send(w *protocol.Writer, to protocol.Header) error {
	resp := c.resp
	c.resp = nil // A client that is slow to read then holds only its encoding.
	if err := w.Write(to, resp); err != nil || !c.parting {
		return err
	}
	return errIsolated
}

// code returns the error code for an outcome, and notes that the call failed.
func (c *call) code(err error) int16 {
	if err == nil {
		return 0
	}
	c.failed.Store(true)
	c.refusals.Note(err, c.host)
	kind := kafkaError(err, kerr.UnknownServerError)
	if kind == kerr.UnknownServerError {
		c.logger.Error("a request failed", "request", kmsg.NameForKey(c.header.Key), "error", err)
	}
	return kind.Code
}

// explain is code, with a message for the person behind the client.
func (c *call) explain(err error) (int16, *string) {
	switch {
	case kafkaError(err, nil) != kerr.RequestTimedOut:
		return c.code(err), message(err)
	case c.replicas.Isolated(): // it became so while the request waited
		return c.code(errIsolated), message(errIsolated)
	default:
		return c.code(err), message(overdue(err, c.cluster.Trouble()))
	}
}

// overdue says why a request ran out of time. trouble is etcd's, if it has any.
func overdue(err, trouble error) error {
	if _, worded := errors.AsType[*kerr.Error](err); !worded {
		err = errors.New("the broker ran out of time, or is stopping")
	}
	return fmt.Errorf("%w; the request may yet take effect, and can be sent again", cmp.Or(trouble, err))
}

// kafkaError returns the Kafka error that err wraps or amounts to, or else other.
func kafkaError(err error, other *kerr.Error) *kerr.Error {
	if kind, ok := errors.AsType[*kerr.Error](err); ok {
		return kind
	}
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		return kerr.RequestTimedOut
	}
	return other
}

func message(err error) *string {
	if err == nil {
		return nil
	}
	text := err.Error()
	if len(text) > maxMessage {
		text = text[:maxMessage] + "..." // a copy, which lets the rest be freed
	}
	return new(strings.ToValidUTF8(text, "?"))
}

// timeout interprets a request's timeout field.
func timeout(millis int32) time.Duration {
	if millis <= 0 {
		return defaultTimeout
	}
	return min(time.Duration(millis)*time.Millisecond, maxTimeout)
}

// adminTimeout is timeout for the requests whose clients give up at the very
// time that they name. It leaves some for the answer, which says what went wrong.
func adminTimeout(millis int32) time.Duration { return timeout(millis) * 9 / 10 }

// untilStalled bounds a request that has no timeout and any number of steps. Its
// context ends once untimed has passed without a call of progress.
func untilStalled(ctx context.Context) (_ context.Context, progress, cancel func()) {
	ctx, end := context.WithTimeout(ctx, maxTimeout)
	stalled := time.AfterFunc(untimed, end)
	return ctx, func() { stalled.Reset(untimed) }, func() { stalled.Stop(); end() }
}

// distinct yields the first item with each key, and whether others have that
// key too.
func distinct[T any, K comparable](items []T, key func(T) K) iter.Seq2[T, bool] {
	return func(yield func(T, bool) bool) {
		counts := make(map[K]int, len(items))
		for _, item := range items {
			counts[key(item)]++
		}
		for _, item := range items {
			n := counts[key(item)]
			delete(counts, key(item))
			if n > 0 && !yield(item, n > 1) {
				return
			}
		}
	}
}
