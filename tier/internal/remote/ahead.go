package remote

import (
	"context"
	"iter"
	"sync"
)

// maxAhead bounds the calls of one ahead that are in flight or wait to be taken.
const maxAhead = 8

// ahead yields, in order, what fetch makes of each input. It makes one call at first, and
// one more at a time for each result that is taken, so a reader that stops early has cost
// little. An error ends the sequence, after all that came before it.
func ahead[In, Out any](ctx context.Context, inputs iter.Seq2[In, error], fetch func(context.Context, In) (Out, error)) iter.Seq2[Out, error] {
	type result struct {
		out Out
		err error
	}
	return func(yield func(Out, error) bool) {
		var calls sync.WaitGroup
		defer calls.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()

		var queue []chan result
		depth := 1
		take := func() bool {
			r := <-queue[0]
			queue, depth = queue[1:], min(depth+1, maxAhead)
			return yield(r.out, r.err) && r.err == nil
		}
		for in, err := range inputs {
			done := make(chan result, 1)
			if queue = append(queue, done); err != nil {
				done <- result{err: err}
				break
			}
			calls.Go(func() {
				out, err := fetch(ctx, in)
				done <- result{out, err}
			})
			if len(queue) == depth && !take() {
				return
			}
		}
		for len(queue) > 0 && take() {
		}
	}
}
