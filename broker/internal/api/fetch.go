// Fetch, versions 4 to 18.

package api

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/fetch"
	"github.com/firn/firn/broker/internal/quota"
	"github.com/firn/firn/broker/internal/server"
	"github.com/firn/firn/protocol"
)

// partitionBytes is about what a partition takes in a response, besides its records.
const partitionBytes = 40

// fetch holds all but followers to their quotas.
func (h *Handler) fetch(ctx context.Context, r server.Request) (server.Answer, error) {
	req := r.Body.(*kmsg.FetchRequest)
	caller := fetch.Caller{Principal: r.Principal, Access: h.access.Recall(r.Memo, r.Principal, r.Host)}
	if !fetch.Replicates(caller.Access, req) {
		caller.Grant = h.quotas.Admit(payer(r))
	}
	a := fetched{resp: h.fetcher.Fetch(ctx, req, caller)}
	if caller.Grant.MaxBytes > 0 {
		h.quotas.Fetched(payer(r), a.bytes())
	}
	if r.Header.Version >= fetchHints && a.Failed() {
		h.newHints(r.Listener).addToFetch(a.resp)
	}
	return a, nil
}

// payer is whose quotas a request counts against.
func payer(r server.Request) quota.Client {
	return quota.Client{User: r.Principal.Name(), ID: r.Header.ClientID}
}

// fetched is an answer that holds its records where they are stored.
type fetched struct {
	complete
	resp *protocol.FetchResponse
}

func (f fetched) bytes() (n int) {
	for _, t := range f.resp.Topics {
		for i := range t.Partitions {
			n += partitionBytes + t.Partitions[i].Records.Len()
		}
	}
	return n
}

// Throttle implements server.Throttler.
func (f fetched) Throttle() time.Duration {
	return time.Duration(f.resp.ThrottleMillis) * time.Millisecond
}

func (f fetched) Failed() bool {
	for _, t := range f.resp.Topics {
		for i := range t.Partitions {
			if t.Partitions[i].ErrorCode != 0 {
				return true
			}
		}
	}
	return f.resp.ErrorCode != 0
}

func (f fetched) Send(w *protocol.Writer, to protocol.Header) error { return w.WriteFetch(to, f.resp) }
