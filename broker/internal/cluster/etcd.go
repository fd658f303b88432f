package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
)

const (
	// callTimeout bounds one try, so that a silent connection is noticed.
	callTimeout = 3 * time.Second
	firstPause  = 20 * time.Millisecond
	longPause   = time.Second
)

// etcd is a client, of a server in this process or of others.
type etcd struct {
	*clientv3.Client
	name string // for messages
	// spend runs a write of about size bytes, or returns errNoRoom.
	spend func(size int64, write func() error) error
	close func() error
}

func openEtcd(ctx context.Context, cfg Config, log *slog.Logger) (*etcd, error) {
	if len(cfg.Endpoints) == 0 {
		return startEmbedded(ctx, cfg.Dir, log)
	}
	// gRPC's own pauses between dials grow to two minutes.
	redial := backoff.DefaultConfig
	redial.BaseDelay, redial.MaxDelay = firstPause, longPause
	name := "etcd at " + strings.Join(cfg.Endpoints, ",")
	client, err := clientv3.New(clientv3.Config{
		Endpoints:            cfg.Endpoints,
		Logger:               zap.NewNop(),
		DialKeepAliveTime:    10 * time.Second,
		DialKeepAliveTimeout: callTimeout,
		DialOptions: []grpc.DialOption{
			grpc.WithConnectParams(grpc.ConnectParams{Backoff: redial, MinConnectTimeout: callTimeout}),
		},
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w; check etcd.endpoints", name, err)
	}
	spend := func(_ int64, write func() error) error { return write() }
	return &etcd{Client: client, name: name, spend: spend, close: client.Close}, nil
}

// bind returns a context that also ends with the cluster's, and whose calls fail
// at once on an etcd member that has lost its leader.
func (c *Cluster) bind(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	unhook := context.AfterFunc(c.ctx, cancel)
	return ctx, func() { unhook(); cancel() }
}

// retry repeats call until etcd has answered it. "No such lease" and "compacted"
// are answers; any other error may pass. A write may have happened in a try
// that failed.
func (c *Cluster) retry(ctx context.Context, call func(context.Context) error) error {
	ctx, cancel := c.bind(ctx)
	defer cancel()
	var err error
	for pause := firstPause; ctx.Err() == nil && c.ctx.Err() == nil; pause = min(2*pause, longPause) {
		try, done := context.WithTimeout(ctx, callTimeout)
		err = call(try)
		done()
		if err == nil || errors.Is(err, rpctypes.ErrLeaseNotFound) || errors.Is(err, rpctypes.ErrCompacted) {
			if c.away.Swap(nil) != nil {
				c.log.Info(c.etcd.name + " is answering")
			}
			return err
		}
		if ctx.Err() == nil && !outOfSpace(err) && c.away.Swap(new(fmt.Errorf("%s is not available: %w", c.etcd.name, err))) == nil {
			c.log.Warn(c.etcd.name+" is not available; trying until it is", "error", err)
		}
		sleep(ctx, pause)
	}
	return c.interrupted(ctx, err)
}

// write is retry for a call that stores about size bytes. It waits for space.
func (c *Cluster) write(ctx context.Context, size int64, call func(context.Context) error) error {
	return c.retry(ctx, func(ctx context.Context) error {
		err := c.etcd.spend(size, func() error { return call(ctx) })
		if errors.Is(err, rpctypes.ErrNoSpace) {
			err = fmt.Errorf("%w: compact and defragment it, disarm its alarm, and run it with --auto-compaction-retention", err)
		}
		switch {
		case outOfSpace(err) && c.full.Swap(new(fmt.Errorf("%s has no space: %w", c.etcd.name, err))) == nil:
			c.log.Warn(c.etcd.name+" has no space; changes wait until it has", "error", err)
		case err == nil && c.full.Swap(nil) != nil:
			c.log.Info(c.etcd.name + " has space again")
		}
		return err
	})
}

func outOfSpace(err error) bool {
	return errors.Is(err, errNoRoom) || errors.Is(err, rpctypes.ErrNoSpace)
}

// interrupted explains why a wait on ctx ended; last is etcd's last error, if any.
func (c *Cluster) interrupted(ctx context.Context, last error) error {
	if c.ctx.Err() != nil {
		return context.Cause(c.ctx)
	}
	message := c.etcd.name + " did not answer in time"
	if last != nil && !errors.Is(last, ctx.Err()) {
		message += ": " + last.Error()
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
