package coordinator

import "context"

// A View reads one partition's machine, a little at a time, within one term. What it has
// read may be told to others once Await has returned. It is for one goroutine.
type View[M Machine] struct {
	shard *shard[M]
	end   int64 // exclusive; how far the machine had applied the log at the last Read
}

// View returns nil unless the partition is loaded here.
func (r *Runtime[M]) View(partition int32) *View[M] {
	s := (*r.shards.Load())[partition]
	if s == nil {
		return nil
	}
	select {
	case <-s.loaded:
		return &View[M]{shard: s}
	default:
		return nil
	}
}

// Log returns the term's log.
func (v *View[M]) Log() Log { return v.shard.log }

// Read shows the machine to look, while requests wait. It fails only if the term is over.
func (v *View[M]) Read(look func(M)) error {
	verdict, err := v.shard.serve(v.shard.ctx, func(m M, _ *Step) { look(m) })
	v.end = max(v.end, verdict.end)
	return err
}

// Await returns once all that was read is committed.
func (v *View[M]) Await(ctx context.Context) error { return v.shard.awaitCommit(ctx, v.end) }

// Over reports whether the term has ended.
func (v *View[M]) Over() bool { return v.shard.ctx.Err() != nil }
