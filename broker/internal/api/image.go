package api

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/meta"
)

// errIsolated has the code on which admin clients turn to another broker.
var errIsolated = meta.Refuse(kerr.NotController, "this broker cannot reach etcd and the others can; ask one of them")

// currentImage returns the cluster's state as of now, to plan a change on.
func (h *Handler) currentImage(ctx context.Context) (*meta.Image, error) {
	if h.replicas.Isolated() {
		return nil, errIsolated
	}
	return h.cluster.Sync(ctx)
}

// imageFor is currentImage for a client that may do op to r. One that may not costs etcd nothing.
func (c *call) imageFor(ctx context.Context, op acl.Operation, r acl.Resource) (*meta.Image, error) {
	if err := c.client.Check(op, r); err != nil {
		return nil, err
	}
	return c.currentImage(ctx)
}

// catchUpTimeout is how long a description waits for an etcd that seems well.
const catchUpTimeout = time.Second

// recentImage shows what any broker has been told to do and has answered, since
// tools change something through one and read it back through another. While
// etcd is away it shows what this broker last heard.
func (h *Handler) recentImage(ctx context.Context) *meta.Image {
	if h.cluster.Trouble() == nil {
		ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
		defer cancel()
		if im, err := h.currentImage(ctx); err == nil {
			_ = h.replicas.Await(ctx, im.Revision) // or else an older image will do
		}
	}
	return h.replicas.Image()
}
