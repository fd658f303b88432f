package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/tier"
)

// batchBytes bounds a transaction that joins several of the embedded etcd's.
const batchBytes = 512 << 10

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
	t := &transfer{Target: Target{etcd: target, prefix: cfg.keyPrefix()}}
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
		err = departure{To: t.String(), Copy: t.origin.Copy}.write(cfg.Dir)
	}
	if err == nil {
		err = t.complete(ctx)
	}
	return len(kvs), err
}

// transfer is the external etcd's side of a Transfer.
type transfer struct {
	Target

	occupied bool // some key lies under the prefix
	origin   origin
	// claim is the origin's revision. Every write is conditional on it, so none
	// of an earlier attempt can land in a later one.
	claim int64
}

func (t *transfer) inspect(ctx context.Context) error {
	kvs, occupied, err := t.read(ctx, originKey)
	if t.occupied = occupied; len(kvs) > 0 {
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
	t.claim, err = t.commit(ctx, []clientv3.Cmp{empty}, append(t.puts(kvs[:n]), t.putOrigin())...)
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

func (t *transfer) claimed() []clientv3.Cmp {
	return []clientv3.Cmp{clientv3.Compare(clientv3.ModRevision(t.prefix+originKey), "=", t.claim)}
}
