//go:build linux

package torture

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/firn/firn/integration/internal/harness"
)

// A diary is the faults, and the errors that clients met, by the clock of the brokers' logs.
type diary struct {
	mu    sync.Mutex
	lines []string
	dir   string // where a failed run is kept, once there is one
}

func (d *diary) note(text string) (line string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	line = time.Now().Format("15:04:05.000 ") + text
	d.lines = append(d.lines, line)
	return line
}

func (r *run) evidence(name string) string {
	if r.diary.dir == "" {
		dir, err := os.MkdirTemp("", fmt.Sprintf("firn-torture-%d-", r.seed))
		harness.Check(r.t, err)
		r.diary.dir = dir
	}
	return filepath.Join(r.diary.dir, name)
}

func (r *run) keep(name string, lines ...string) {
	if err := os.WriteFile(r.evidence(name), []byte(strings.Join(lines, "\n")), 0o644); err != nil {
		r.t.Log(err)
	}
}

// keepScene saves what a failed run's servers hold, and has the brokers print their stacks.
func (r *run) keepScene() {
	if !r.t.Failed() {
		return
	}
	for _, n := range r.nodes {
		if n.Running() {
			n.Process().Signal(syscall.SIGABRT)
			n.Thaw()
			n.Wait()
		}
		_ = os.Remove(n.ballast())
		if err := os.CopyFS(r.evidence(fmt.Sprint("disk-", n.ID)), os.DirFS(n.disk.Dir)); err != nil {
			r.t.Log(err)
		}
		var calls []string
		for _, call := range n.store.Requests() {
			calls = append(calls, call.Began.Format("15:04:05.000 ")+call.String())
		}
		r.keep(fmt.Sprintf("store-%d.log", n.ID), calls...)
	}
	if err := r.keepEtcd(); err != nil {
		r.t.Log(err)
	}
}

// keepEtcd saves every change that etcd remembers.
func (r *run) keepEtcd() error {
	r.Etcd.Kill()
	r.Etcd.Start(r.t)
	etcd := r.Etcd.Client(r.t)
	defer etcd.Close()
	ctx, cancel := context.WithTimeout(context.Background(), harness.Patience)
	defer cancel()
	last, err := etcd.Put(ctx, "/end", "")
	if err != nil {
		return err
	}
	var changes []string
	defer func() { r.keep("etcd.log", changes...) }()
	for from := int64(1); from > 0; {
		watch := etcd.Watch(ctx, "/", clientv3.WithPrefix(), clientv3.WithRev(from))
		from = 0
		for resp := range watch {
			from = resp.CompactRevision
			for _, e := range resp.Events {
				if e.Kv.ModRevision >= last.Header.Revision {
					return nil
				}
				changes = append(changes, fmt.Sprintf("%d %s %s %s", e.Kv.ModRevision, e.Type, e.Kv.Key, e.Kv.Value))
			}
		}
	}
	return errors.Join(errors.New("etcd's history breaks off"), ctx.Err())
}

// keepLogs comes last, so that it also knows of a broker that raced or did not stop.
func (r *run) keepLogs() {
	if !r.t.Failed() || r.Cluster == nil {
		return
	}
	for _, n := range r.nodes {
		var logs []string
		for _, process := range n.Runs() {
			logs = append(logs, process.Stderr())
		}
		r.keep(fmt.Sprintf("broker-%d.log", n.ID), logs...)
	}
	for _, l := range r.logs {
		data, err := json.Marshal(l)
		harness.Check(r.t, err)
		r.keep("history-"+l.Name+".json", string(data))
	}
	r.keep("diary.log", r.diary.lines...)
	r.t.Logf("seed %d failed. Its logs are in %s. To run it again: make torture SEED=%[1]d SEEDS=1", r.seed, r.diary.dir)
}
