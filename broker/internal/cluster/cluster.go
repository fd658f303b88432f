// Package cluster keeps the cluster's state in etcd: a watched mirror to read
// it from, this broker's membership, and fenced writes.
//
// Reads never wait on etcd. A write is planned against the mirror, commits only
// if what it relied on is unchanged, and is planned again otherwise. While etcd
// is away it keeps trying until its context ends.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/firn/firn/broker/internal/config"
	"github.com/firn/firn/broker/internal/meta"
)

// ErrClosed is what calls return after Close.
var ErrClosed = errors.New("the connection to etcd is closed")

// Config says where the cluster's state is.
type Config struct {
	Endpoints      []string // none: run etcd in this process, in Dir
	Dir            string
	Prefix         string
	ClusterID      string        // the id in the log dirs; empty if they are new
	SessionTimeout time.Duration // the lease, rounded up to whole seconds
	Logger         *slog.Logger

	// These are for an external etcd, as in [config.Etcd].
	CAFile, CertFile, KeyFile string
	Username, Password        string
	History                   time.Duration
}

// NewConfig returns the Config of a broker whose log dirs belong to clusterID.
func NewConfig(e config.Etcd, clusterID string, logger *slog.Logger) Config {
	return Config{
		Endpoints: e.Endpoints, Dir: e.Dir, Prefix: e.Prefix, ClusterID: clusterID, SessionTimeout: e.SessionTimeout, Logger: logger,
		CAFile: e.CAFile, CertFile: e.CertFile, KeyFile: e.KeyFile, Username: e.Username, Password: e.Password, History: e.History,
	}
}

func (cfg Config) keyPrefix() string { return strings.TrimSuffix(cfg.Prefix, "/") + "/" }

// Cluster is one broker's connection to the cluster's state.
type Cluster struct {
	Writer

	etcd   *etcd
	prefix string // ends in a slash
	origin origin // set by the first load
	ttl    time.Duration
	log    *slog.Logger

	ctx   context.Context // ends with ErrClosed or a fatal fault
	stop  context.CancelCauseFunc
	wg    sync.WaitGroup
	close sync.Once

	view atomic.Pointer[view]
	away atomic.Pointer[error] // why the last call failed; the log says so
	full atomic.Pointer[error] // why etcd has no space; the log says so
	size atomic.Pointer[Size]  // of an external etcd, as checkAlarm last heard
	// doubts counts the times that etcd was out of touch, and settled those after
	// which it was found to hold all that the mirror shows.
	doubts, settled atomic.Int64

	self     atomic.Pointer[meta.Broker] // as this process registered; nil before
	lease    atomic.Int64
	stopping atomic.Bool // MarkStopping has been called
	contact  contact

	producerIDs chan int64 // reserved, and yet to be handed out
}

// Connect loads the cluster's state, and creates the cluster if both etcd and
// the log dirs are new. It waits for an etcd that is down until ctx ends, but
// not for one that refuses its certificate or password.
func Connect(ctx context.Context, cfg Config) (*Cluster, error) {
	log := cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	etcd, err := openEtcd(ctx, cfg, log)
	if err != nil {
		return nil, err
	}
	c := &Cluster{
		etcd:        etcd,
		prefix:      cfg.keyPrefix(),
		ttl:         max(time.Second, (cfg.SessionTimeout + time.Second - 1).Truncate(time.Second)),
		log:         log,
		producerIDs: make(chan int64, spareProducerIDs),
	}
	c.Writer = NewWriter(c)
	c.ctx, c.stop = context.WithCancelCause(context.Background())
	c.view.Store(&view{image: meta.Empty(), changed: make(chan struct{})})
	if err = c.greet(ctx); err == nil {
		err = c.load(ctx)
	}
	if err == nil {
		c.wg.Go(c.mirror)
		if etcd.router == nil {
			c.wg.Go(c.compactEmbedded)
		} else if cfg.History > 0 {
			c.wg.Go(func() { c.compactExternal(cfg.History) })
		}
		err = c.identify(ctx, cfg.ClusterID)
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// greet waits until some member of an external etcd answers.
func (c *Cluster) greet(ctx context.Context) error {
	if c.etcd.router == nil {
		return nil
	}
	if err := c.retry(ctx, c.etcd.router.greet); err != nil {
		return err
	}
	if token := c.etcd.router.route.Load().token.Load(); token != nil && *token == "" {
		c.log.Warn("etcd.username has no effect, since " + c.etcd.name + " lets anyone in: enable its authentication")
	}
	return nil
}

// identify makes sure that etcd holds the cluster that the log dirs belong to.
func (c *Cluster) identify(ctx context.Context, want string) error {
	revision, err := c.update(ctx, func(im *meta.Image, _ bool) (meta.Change, error) {
		switch have := im.Cluster.ID; {
		case have == "" && want == "":
			return meta.CreateCluster(), nil
		case have == "":
			return meta.Change{}, fmt.Errorf("the log dirs belong to cluster %s, but %s holds no cluster under %s: "+
				"set etcd.endpoints and etcd.prefix to where that cluster's metadata is, or log.dirs to empty directories for a new cluster; "+
				"to bring the metadata from an embedded etcd, run 'firn cluster move-metadata'; if the metadata is lost, run 'firn restore --keep-disks ID,...'",
				want, c.etcd.name, c.prefix)
		case want != "" && have != want:
			return meta.Change{}, fmt.Errorf("the log dirs belong to cluster %s, but %s holds cluster %s under %s: "+
				"check log.dirs, etcd.endpoints and etcd.prefix", want, c.etcd.name, have, c.prefix)
		}
		return meta.Change{}, nil
	})
	if err == nil {
		_, err = c.Await(ctx, revision) // The log dirs take their cluster's id from the image.
	}
	return err
}

// Done is closed by Close or by a fault that the broker must stop for: another
// process took its id, or etcd holds what this process cannot follow.
func (c *Cluster) Done() <-chan struct{} { return c.ctx.Done() }

// Err returns the fault that closed Done, if one did.
func (c *Cluster) Err() error {
	if err := context.Cause(c.ctx); !errors.Is(err, ErrClosed) {
		return err
	}
	return nil
}

// Trouble says why etcd cannot be used right now, or returns nil if it can.
func (c *Cluster) Trouble() error {
	if trouble := cmp.Or(c.away.Load(), c.full.Load()); trouble != nil {
		return *trouble
	}
	return nil
}

// Fail stops the cluster for a fault that no retry can mend, and returns it.
func (c *Cluster) Fail(fault error) error {
	c.stop(fault)
	return fault
}

// Close gives up the lease, so that the others need not wait it out, and stops
// an embedded etcd.
func (c *Cluster) Close() (err error) {
	c.close.Do(func() {
		c.stop(ErrClosed)
		c.wg.Wait()
		c.revoke(c.lease.Load())
		err = c.etcd.close()
	})
	return err
}

// revoke is a courtesy: a lease that it fails to end runs out by itself.
func (c *Cluster) revoke(lease int64) {
	if lease == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), c.ttl)
	defer cancel()
	err := c.etcd.spend(0, func() error {
		_, err := c.etcd.Revoke(ctx, clientv3.LeaseID(lease))
		return err
	})
	if err != nil {
		c.log.Debug("the lease is left to expire", "error", err)
	}
}
