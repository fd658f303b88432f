package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/storage/backend"
)

const (
	// callTimeout bounds one try, so that a silent connection is noticed.
	callTimeout = 3 * time.Second
	firstPause  = 20 * time.Millisecond
	// longPause lets a redial and a retry both pass within the lease that an etcd
	// grants afresh when it restarts.
	longPause = 500 * time.Millisecond
)

// etcd is a client, of a server in this process or of others.
type etcd struct {
	*clientv3.Client
	name   string  // for messages
	router *router // nil for the embedded one
	// spend runs a write of about size bytes, or returns errNoRoom.
	spend func(size int64, write func() error) error
	close func() error

	backend func() backend.Backend // nil for an external one
}

func openEtcd(ctx context.Context, cfg Config, log *slog.Logger) (*etcd, error) {
	if len(cfg.Endpoints) == 0 {
		return startEmbedded(ctx, cfg.Dir, log)
	}
	return openExternal(cfg, log)
}

// bind returns a context that also ends with the cluster's, and whose calls fail
// at once on an etcd member that has lost its leader.
func (c *Cluster) bind(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	unhook := context.AfterFunc(c.ctx, cancel)
	return ctx, func() { unhook(); cancel() }
}

// retry repeats call until etcd has answered it. "No such lease" and "compacted"
// are answers, and so is a mistake until this broker has registered; any other
// error may pass. A write may have happened in a try that failed.
func (c *Cluster) retry(ctx context.Context, call func(context.Context) error) error {
	ctx, cancel := c.bind(ctx)
	defer cancel()
	var err error
	for pause := firstPause; ctx.Err() == nil && c.ctx.Err() == nil; pause = min(2*pause, longPause) {
		switch err = c.try(ctx, call); {
		case err == nil, errors.Is(err, rpctypes.ErrLeaseNotFound), errors.Is(err, rpctypes.ErrCompacted):
			if c.away.Swap(nil) != nil {
				c.log.Info(c.etcd.name + " is answering")
			}
			return err
		case isMistake(err) && c.self.Load() == nil:
			return fmt.Errorf("%s: %w", c.etcd.name, err)
		case ctx.Err() == nil && c.ctx.Err() == nil && !outOfSpace(err):
			c.noteFailure(err)
		}
		sleep(ctx, pause)
	}
	return c.interrupted(ctx, err)
}

func (c *Cluster) try(ctx context.Context, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	defer time.AfterFunc(slowCall, c.etcd.router.suspect).Stop()
	return call(ctx)
}

// noteFailure logs the first failure of an outage, and the first mistake.
func (c *Cluster) noteFailure(err error) {
	c.doubts.Add(1)
	if errors.Is(err, errResend) {
		return
	}
	c.etcd.router.suspect()
	if !isMistake(err) {
		err = errors.New(describe(err))
	}
	last := c.away.Swap(new(fmt.Errorf("%s is not available: %w", c.etcd.name, err)))
	if last == nil || isMistake(err) && !isMistake(*last) {
		c.log.Warn(c.etcd.name+" is not available; trying until it is", "error", err)
	}
}

// interrupted explains why a wait on ctx ended; last is etcd's last error, if any.
func (c *Cluster) interrupted(ctx context.Context, last error) error {
	message := c.etcd.name + " did not answer in time"
	switch {
	case c.ctx.Err() != nil:
		return context.Cause(c.ctx)
	case outOfSpace(last):
		message = c.isFull(last).Error()
	case last != nil && !errors.Is(last, ctx.Err()):
		message += ": " + describe(last)
	}
	return &timeout{message: message, cause: ctx.Err()}
}

// timeout is both Kafka's error for the client and the context's for the caller.
type timeout struct {
	message string
	cause   error
}

func (t *timeout) Error() string   { return t.message }
func (t *timeout) Unwrap() []error { return []error{kerr.RequestTimedOut, t.cause} }

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
