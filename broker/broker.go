// Package broker runs a Firn broker inside a Go program, exactly as `firn serve`
// does.
package broker

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"

	"github.com/firn/firn/broker/internal/config"
)

// Options say where a broker's settings come from. A later source wins, and with
// none the broker has the defaults.
type Options struct {
	// File is the path of a properties file.
	File string
	// Environ is in the form of [os.Environ]. Its FIRN_ variables count, and those
	// that a setting names through config.providers.
	Environ []string
	// Overrides are settings written as key=value.
	Overrides []string

	// Logger receives what an operator should know. Nil discards it.
	Logger *slog.Logger
}

// Broker is a running broker.
type Broker struct {
	settings *config.Broker
	logger   *slog.Logger
	addrs    []string
	httpAddr string

	// stops undo the steps of the start, and run last first.
	stops []func() error
	done  chan struct{}
	close func() error
}

// Start returns a broker that has recovered its logs, leads its partitions and
// takes requests. It waits for an etcd that is down until ctx ends, but not for
// the bucket. Once it has returned, ctx no longer matters.
func Start(ctx context.Context, opts Options) (*Broker, error) {
	settings, err := config.Load(opts.File, opts.Environ, opts.Overrides)
	if err != nil {
		return nil, err
	}
	b := &Broker{settings: settings, logger: cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)), done: make(chan struct{})}
	b.close = sync.OnceValue(b.stop)
	for _, warning := range settings.Warnings {
		b.logger.Warn(warning)
	}
	if err := b.start(ctx); err != nil {
		// A fault that stopped a part explains more than the call that it cut short.
		return nil, cmp.Or(b.Close(), err)
	}
	return b, nil
}

// Addrs returns the host:port that each Kafka listener is bound to.
func (b *Broker) Addrs() []string { return slices.Clone(b.addrs) }

// HTTPAddr returns the host:port of the HTTP listener, or "" if there is none.
func (b *Broker) HTTPAddr() string { return b.httpAddr }

// Done is closed when the broker is closed, or has met a fault that it must stop
// for. Close must still be called, and returns that fault.
func (b *Broker) Done() <-chan struct{} { return b.done }

// Close answers the requests in hand, syncs the logs and frees everything. Later
// calls return the same error.
func (b *Broker) Close() error { return b.close() }

func (b *Broker) stop() (err error) {
	for _, stop := range slices.Backward(b.stops) {
		err = errors.Join(err, stop())
	}
	return err
}

// onClose adds a step to Close that cannot fail.
func (b *Broker) onClose(stop func()) {
	b.stops = append(b.stops, func() error {
		stop()
		return nil
	})
}
