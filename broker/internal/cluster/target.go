package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/firn/firn/broker/internal/meta"
)

// targetTimeout bounds each call. None is sent twice: the whole command is run again.
const targetTimeout = 15 * time.Second

// A Target is an etcd that a command fills with a cluster, before any broker starts on it.
type Target struct {
	etcd   *etcd
	prefix string
}

// OpenTarget connects to the etcd that cfg names, or starts the embedded one. For that the
// caller holds the locks on the log dirs.
func OpenTarget(ctx context.Context, cfg Config) (*Target, error) {
	etcd, err := openEtcd(ctx, cfg, cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)))
	if err != nil {
		return nil, err
	}
	return &Target{etcd: etcd, prefix: cfg.keyPrefix()}, nil
}

// Close stops an embedded etcd.
func (t *Target) Close() error { return t.etcd.close() }

// String names the etcd and the prefix.
func (t *Target) String() string { return t.etcd.name + ", under " + t.prefix }

// Claim returns the claim that a restore has on the prefix, and whether any key lies under it.
func (t *Target) Claim(ctx context.Context) (claim meta.Claim, occupied bool, err error) {
	kvs, occupied, err := t.read(ctx, meta.ClaimKeys()...)
	if err != nil {
		return claim, false, err
	}
	keys := make([]meta.Event, len(kvs))
	for i, kv := range kvs {
		keys[i] = meta.Event{Key: string(kv.Key[len(t.prefix):]), Value: kv.Value, Revision: kv.ModRevision}
	}
	if claim, err = meta.ReadClaim(keys); err != nil {
		err = fmt.Errorf("%s: %w", t, err)
	}
	return claim, occupied, err
}

// Commit returns the revision of the change. It fails if a condition does not hold.
func (t *Target) Commit(ctx context.Context, change meta.Change) (revision int64, err error) {
	conditions, writes, size := transaction(change, t.prefix, origin{})
	err = t.etcd.spend(size, func() (err error) {
		revision, err = t.commit(ctx, conditions, writes...)
		return err
	})
	if errors.Is(err, errNoRoom) {
		err = t.failed(err)
	}
	return revision, err
}

// read returns those of the keys that exist, and whether any at all does.
func (t *Target) read(ctx context.Context, keys ...string) (kvs []*mvccpb.KeyValue, occupied bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, targetTimeout)
	defer cancel()
	if t.etcd.router != nil {
		if err := t.etcd.router.greet(ctx); err != nil {
			return nil, false, t.failed(err)
		}
	}
	gets := []clientv3.Op{clientv3.OpGet(t.prefix, clientv3.WithPrefix(), clientv3.WithCountOnly())}
	for _, key := range keys {
		gets = append(gets, clientv3.OpGet(t.prefix+key))
	}
	resp, err := t.etcd.Txn(ctx).Then(gets...).Commit()
	if err != nil {
		return nil, false, t.failed(err)
	}
	for _, got := range resp.Responses {
		kvs = append(kvs, got.GetResponseRange().Kvs...)
	}
	return kvs, resp.Responses[0].GetResponseRange().Count > 0, nil
}

func (t *Target) commit(ctx context.Context, conditions []clientv3.Cmp, ops ...clientv3.Op) (revision int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, targetTimeout)
	defer cancel()
	resp, err := t.etcd.Txn(ctx).If(conditions...).Then(ops...).Commit()
	switch {
	case err != nil:
		return 0, t.failed(err)
	case !resp.Succeeded:
		return 0, fmt.Errorf("something else has written to %s under %s meanwhile: stop it, and run this command again", t.etcd.name, t.prefix)
	}
	return resp.Header.Revision, nil
}

func (t *Target) failed(err error) error {
	if isMistake(err) {
		return fmt.Errorf("%s: %w", t.etcd.name, err)
	}
	return fmt.Errorf("%s: %s; check etcd.endpoints, and run this command again when etcd can take it", t.etcd.name, describe(err))
}
