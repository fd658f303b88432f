package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/tier"
)

const (
	// batchBytes bounds a transaction that joins several of the embedded etcd's.
	batchBytes = 512 << 10
	// transferTimeout bounds each call. None is sent twice: the whole is run again.
	transferTimeout = 15 * time.Second
)

// Transfer copies a cluster's metadata from the embedded etcd in cfg.Dir to the
// external one that cfg names, and retires the embedded one. It returns how many
// keys it copied, which is none if an earlier call did. The caller holds the
// locks on the log dirs, which have seen the given revision.
//
// The copy is marked complete only after the embedded etcd is marked as left,
// so wherever a call is cut off, brokers can start on one of the two at most.
func Transfer(ctx context.Context, cfg Config, seen tier.Revision) (keys int, err error) {
	left, err := readDeparture(cfg.Dir)
	if err != nil {
		return 0, err
	}
	log := cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	target, err := openExternal(cfg, log)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, target.close()) }()
	t := &transfer{etcd: target, prefix: cfg.keyPrefix()}
	if err := t.inspect(ctx); err != nil {
		return 0, err
	}
	switch {
	case left.Copy != "" && left.Copy != t.origin.Copy:
		return 0, left.refusal()
	case left.Copy != "":
		return 0, t.complete(ctx)
	case t.occupied && (t.origin.ClusterID != cfg.ClusterID || t.origin.Complete):
		return 0, fmt.Errorf("%s already holds a cluster, or other keys, under %s, and nothing was changed: "+
			"set etcd.prefix to one that is not in use", target.name, t.prefix)
	}

	kvs, revision, err := readEmbedded(ctx, cfg, seen, log)
	if err == nil {
		err = t.copy(ctx, kvs, origin{ClusterID: cfg.ClusterID, Base: revision, Copy: rand.Text()})
	}
	if err == nil {
		err = departure{To: target.name + ", under " + t.prefix, Copy: t.origin.Copy}.write(cfg.Dir)
	}
	if err == nil {
		err = t.complete(ctx)
	}
	return len(kvs), err
}

// transfer is the external etcd's side of a Transfer.
type transfer struct {
	etcd   *etcd
	prefix string

	occupied bool // some key lies under the prefix
	origin   origin
	// claim is the origin's revision. Every write is conditional on it, so none
	// of an earlier attempt can land in a later one.
	claim int64
}

func (t *transfer) inspect(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	if err := t.etcd.router.greet(ctx); err != nil {
		return t.failed(err)
	}
	resp, err := t.etcd.Txn(ctx).Then(clientv3.OpGet(t.prefix, clientv3.WithPrefix(), clientv3.WithCountOnly()), clientv3.OpGet(t.prefix+originKey)).Commit()
	if err != nil {
		return t.failed(err)
	}
	t.occupied = resp.Responses[0].GetResponseRange().Count > 0
	if kvs := resp.Responses[1].GetResponseRange().Kvs; len(kvs) > 0 {
		t.claim = kvs[0].ModRevision
		t.origin, err = findOrigin(kvs, t.prefix)
	}
	return err
}

// copy writes kvs in their order, and keeps those of one revision together. The
// catalog's revision is then still as high as any topic's.
func (t *transfer) copy(ctx context.Context, kvs []*mvccpb.KeyValue, o origin) error {
	if t.occupied {
		if _, err := t.commit(ctx, t.claimed(), clientv3.OpDelete(t.prefix, clientv3.WithPrefix())); err != nil {
			return err
		}
	}
	// The oldest key is the cluster's. With it there, no broker creates another.
	t.origin = o
	n := sameRevision(kvs)
	empty := clientv3.Compare(clientv3.CreateRevision(t.prefix), "=", 0).WithPrefix()
	var err error
	t.claim, err = t.commit(ctx, empty, append(t.puts(kvs[:n]), t.putOrigin())...)
	for kvs = kvs[n:]; len(kvs) > 0 && err == nil; kvs = kvs[n:] {
		n = batchLength(kvs)
		_, err = t.commit(ctx, t.claimed(), t.puts(kvs[:n])...)
	}
	return err
}

// sameRevision counts the first keys that were written together.
func sameRevision(kvs []*mvccpb.KeyValue) (n int) {
	for n < len(kvs) && kvs[n].ModRevision == kvs[0].ModRevision {
		n++
	}
	return n
}

// batchLength counts the first keys that fit a transaction, in whole revisions.
// One always does, since it was a transaction before.
func batchLength(kvs []*mvccpb.KeyValue) (n int) {
	for size := 0; n < len(kvs); {
		group := kvs[n:][:sameRevision(kvs[n:])]
		for _, kv := range group {
			size += len(kv.Key) + len(kv.Value)
		}
		if n > 0 && (n+len(group) > meta.MaxOperations || size > batchBytes) {
			break
		}
		n += len(group)
	}
	return n
}

func (t *transfer) puts(kvs []*mvccpb.KeyValue) (ops []clientv3.Op) {
	for _, kv := range kvs {
		ops = append(ops, clientv3.OpPut(t.prefix+string(kv.Key), string(kv.Value)))
	}
	return ops
}

func (t *transfer) putOrigin() clientv3.Op {
	value, _ := json.Marshal(t.origin) // strings and numbers
	return clientv3.OpPut(t.prefix+originKey, string(value))
}

func (t *transfer) complete(ctx context.Context) error {
	if t.origin.Complete {
		return nil
	}
	t.origin.Complete = true
	_, err := t.commit(ctx, t.claimed(), t.putOrigin())
	return err
}

func (t *transfer) claimed() clientv3.Cmp {
	return clientv3.Compare(clientv3.ModRevision(t.prefix+originKey), "=", t.claim)
}

func (t *transfer) commit(ctx context.Context, condition clientv3.Cmp, ops ...clientv3.Op) (revision int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	resp, err := t.etcd.Txn(ctx).If(condition).Then(ops...).Commit()
	switch {
	case err != nil:
		return 0, t.failed(err)
	case !resp.Succeeded:
		return 0, fmt.Errorf("something else has written to %s under %s meanwhile: stop it, and run this command again", t.etcd.name, t.prefix)
	}
	return resp.Header.Revision, nil
}

func (t *transfer) failed(err error) error {
	if isMistake(err) {
		return fmt.Errorf("%s: %w", t.etcd.name, err)
	}
	return fmt.Errorf("%s: %s; run this command again when etcd can take it", t.etcd.name, describe(err))
}
