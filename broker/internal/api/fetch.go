// Fetch, versions 4 to 18.

package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/server"
	"github.com/firn/firn/protocol"
)

func (h *Handler) fetch(ctx context.Context, r server.Request) (server.Answer, error) {
	a := fetched{resp: h.fetcher.Fetch(ctx, r.Body.(*kmsg.FetchRequest))}
	if r.Header.Version >= fetchHints && a.Failed() {
		h.newHints(r.Listener).addToFetch(a.resp)
	}
	return a, nil
}

// fetched is an answer that holds its records where they are stored.
type fetched struct {
	complete
	resp *protocol.FetchResponse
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
