package pace

import (
	"context"
	"time"
)

// instalment is the most by which work that yields can put the others in debt.
const instalment = 64 << 10

// never is when work that yields is due.
var never = time.Unix(1<<40, 0)

// Yield is Wait for work that can wait: it gets only what nobody else wants.
func (l *Limiter) Yield(ctx context.Context, bytes int64) error {
	for ; bytes > 0; bytes -= instalment {
		if err := l.Wait(ctx, never, min(bytes, instalment)); err != nil {
			return err
		}
	}
	return nil
}
