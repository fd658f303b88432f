package cluster

import (
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// restoredElsewhere returns a broker, and an etcd that has the same history as
// the broker's but for its last write.
func restoredElsewhere(t *testing.T, outrun, compacted bool) (c *Cluster, restored external) {
	etcd, restored := startExternal(t), startExternal(t)
	c = broker(t, dialing(etcd.addr), registration(1, "a"))
	id := create(t, c, "orders", 1)
	backup := c.Image().Revision
	check(t, c.CommitLogStart(t.Context(), id, 0, 0, 5))
	for revision := int64(2); revision <= backup; revision++ {
		all, err := etcd.Get(t.Context(), "/", clientv3.WithPrefix(), clientv3.WithRev(revision), clientv3.WithMinModRev(revision))
		check(t, err)
		var puts []clientv3.Op
		for _, kv := range all.Kvs {
			puts = append(puts, clientv3.OpPut(string(kv.Key), string(kv.Value)))
		}
		_, err = restored.Txn(t.Context()).Then(puts...).Commit()
		check(t, err)
	}
	for i := 0; outrun && i < 10; i++ {
		put, err := restored.Put(t.Context(), "/elsewhere", "")
		check(t, err)
		if compacted {
			_, err = restored.Compact(t.Context(), put.Header.Revision)
			check(t, err)
		}
	}
	return c, restored
}

func TestRestoredEtcdStopsTheBrokerBeforeItWrites(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct{ outrun, compacted, silent bool }{
		"behind":                        {},
		"at a higher revision":          {outrun: true},
		"with its history replaced":     {outrun: true, compacted: true},
		"while the watch hears nothing": {outrun: true, silent: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, restored := restoredElsewhere(t, tc.outrun, tc.compacted)
			l, err := dial(restored.addr, Config{})
			check(t, err)
			defer l.conn.Close()
			if tc.silent {
				inUse := c.etcd.router.route.Load()
				c.etcd.router.route.Store(&route{l, inUse.ctx, inUse.leave})
				_, err = c.Sync(t.Context())
			} else {
				c.etcd.router.use(l)
				c.doubts.Add(1) // as the outage before a restore does
				_, _, err = c.CreateTopic(t.Context(), "later", onBroker(1, 1), nil)
			}
			wantError(t, err, "restored from a backup")
			wantError(t, c.Err(), "restored from a backup")
			if restored.has(t, "/firn/topics/later") {
				t.Error("the broker wrote to the restored etcd")
			}
		})
	}
}
