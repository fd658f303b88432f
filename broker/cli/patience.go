package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"
)

var errNoAnswer = errors.New("no answer")

// promptly bounds an exchange with one broker, where others may still answer.
func (c *client) promptly(ctx context.Context, exchange func(context.Context) error) error {
	patience := min(c.timeout, contactTimeout)
	contact, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err := exchange(contact)
	if err != nil && errors.Is(contact.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("%w in %s", errNoAnswer, formatDuration(patience.Milliseconds()))
	}
	return err
}

// retry repeats try, for as long as it fails in a way that is passing and ctx lasts.
func retry(ctx context.Context, passing func(error) bool, try func() error) error {
	for err := try(); ; {
		if err == nil || !passing(err) {
			return err
		}
		if sleep(ctx, 250*time.Millisecond) == nil {
			// An error that only says that time ran out must not hide the reason.
			if next := try(); ctx.Err() == nil || next == nil {
				err = next
				continue
			}
		}
		if errors.Is(ctx.Err(), context.Canceled) {
			return ctx.Err()
		}
		return err
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// failingOver reports whether a request was never sent, and another broker may
// yet take it. One that has died stays the controller until its session ends.
func (c *client) failingOver(err error) bool {
	return undialled(err) && len(c.kafka.DiscoveredBrokers()) > 1
}

func undialled(err error) bool {
	var op *net.OpError
	return errors.As(err, &op) && op.Op == "dial"
}
