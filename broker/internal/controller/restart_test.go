package controller

import (
	"context"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/firn/firn/broker/internal/cluster"
	"github.com/firn/firn/broker/internal/meta"
)

func TestEveryProcessLeadsAtOnceInANewEpoch(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	// A start that waited for the old lease would outlast the test.
	cfg := cluster.Config{Dir: t.TempDir(), Prefix: "/firn", SessionTimeout: time.Hour}
	r := cluster.Registration{NodeID: 1, Directories: []string{"a"}}
	var last meta.Member
	for start, killed := range []bool{false, true, true, false} {
		c, err := cluster.Connect(ctx, cfg)
		check(t, err)
		if b := c.Image().Broker(1); start > 0 && b.Live != (r.CleanStart == 0) {
			t.Errorf("start %d: the old lease is held: %v", start, b.Live)
		}
		self, err := c.Register(ctx, r)
		check(t, err)
		if (self == last) != (r.CleanStart != 0) {
			t.Errorf("start %d: %+v after %+v", start, self, last)
		}
		ctl := Start(Config{Cluster: c, Settings: defaults(t)})
		_, err = ctl.AwaitLeaders(ctx)
		check(t, err)
		if start == 0 {
			_, _, err = c.CreateTopic(ctx, "t", slices.Repeat([][]int32{{1}}, 3*meta.MaxOperations), nil)
			check(t, err)
		}
		for i, p := range c.Image().Topic("t").Partitions {
			if p.Leader != self || p.Epoch != int32(start) {
				t.Fatalf("start %d, partition %d: %+v", start, i, p)
			}
		}
		ctl.Close()

		last, r.CleanStart = self, c.Process().Start
		if killed {
			// etcd is quiet, so a copy of its files is what a kill would leave.
			left := t.TempDir()
			check(t, os.CopyFS(left, os.DirFS(cfg.Dir)))
			cfg.Dir, r.CleanStart = left, 0
		}
		check(t, c.Close())
	}
}
