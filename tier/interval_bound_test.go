package tier

import (
	"context"
	"io"
	"iter"
	"path"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/firn/firn/tier/internal/memfs"
	"github.com/firn/firn/tier/store"
)

// distant is a store that answers as slowly as S3 does, and notes when it is written to.
type distant struct {
	store.Store
	mu       sync.Mutex
	bySecond map[int64]int
	byDir    map[string][]string
	// hung has deletions fail, after as long as a store that stalls takes to.
	hung    bool
	deletes atomic.Int64
}

const distance = 40 * time.Millisecond

func (d *distant) Put(ctx context.Context, key string, body *io.SectionReader, class store.Class) error {
	time.Sleep(distance)
	dir, _ := path.Split(key)
	d.mu.Lock()
	d.bySecond[time.Now().Unix()]++
	d.byDir[dir] = append(d.byDir[dir], key)
	d.mu.Unlock()
	return d.Store.Put(ctx, key, body, class)
}

func (d *distant) Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	time.Sleep(distance)
	return d.Store.Get(ctx, key, offset, length)
}

func (d *distant) List(_ context.Context, dir string) iter.Seq2[store.Object, error] {
	return func(yield func(store.Object, error) bool) {
		time.Sleep(distance)
		d.mu.Lock()
		keys := d.byDir[dir]
		d.mu.Unlock()
		for _, key := range keys {
			if !yield(store.Object{Key: key}, nil) {
				return
			}
		}
	}
}

func (d *distant) Unfinished(context.Context, string) ([]store.Upload, error) {
	time.Sleep(distance)
	return nil, nil
}

func (d *distant) Delete(ctx context.Context, keys []string) error {
	if len(keys) == 0 {
		return nil
	}
	if d.deletes.Add(1); !d.hung {
		time.Sleep(distance)
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 40*time.Second)
	defer cancel()
	<-ctx.Done()
	return ctx.Err()
}

// pointers is a catalog that checks nothing, which a thousand logs could not afford.
type pointers struct{ *link }

func (pointers) CommitPointer(context.Context, ID, int32, Pointer, Pointer) error {
	time.Sleep(10 * time.Millisecond)
	return nil
}

// keepBound writes to partitions four times a second, to each from its own moment on, and
// holds the bucket to an interval of five seconds.
func keepBound(t *testing.T, hung bool, d time.Duration, begins []time.Duration) *distant {
	const interval, step = 5 * time.Second, time.Second / 4
	cloud := &link{cloud: newCloud(t)}
	bucket := &distant{Store: cloud, bySecond: map[int64]int{}, byDir: map[string][]string{}, hung: hung}
	// After the delay, every partition wants to list its objects at the same moment.
	e, err := Open(Config{
		Dirs: []string{logDirPath}, CacheBytes: 1 << 20, DeleteDelay: 6 * time.Second, ProducerExpiry: time.Hour,
		UploadInterval: interval, Store: bucket, FS: memfs.New(),
	})
	r := rig{t: t}
	r.must(err)
	r.must(e.Join(Cluster{ID: clusterID}, pointers{cloud}))
	t.Cleanup(func() { r.must(e.Close(0)) })
	logs := make([]*Log, len(begins))
	for p := range logs {
		logs[p], err = e.OpenLog(ID{Topic: "wide", Partition: int32(p)}, unrolled(), State{Leader: true})
		r.must(err)
		logs[p].SetReplicas(0, Replicas{End: Alone})
	}
	for now := time.Duration(0); now < d; now += step {
		for p, l := range logs {
			if now < begins[p] {
				continue
			}
			_, err := l.Append(batchAt(nil, 1), time.Now())
			if r.must(err); l.view().Pointer.End <= int64((now-begins[p]-interval)/step) {
				t.Fatalf("partition %d, after %v: %+v", p, now, l.Status())
			}
		}
		pass(step)
	}
	return bucket
}

func TestDeletionsThatHangHoldUpNoRange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The last has its first listing to do when the others' deletions could take every slot.
		begins := append(make([]time.Duration, 70), 20*time.Second)
		if keepBound(t, true, 30*time.Second, begins).deletes.Load() == 0 {
			t.Fatal("no deletion was tried")
		}
	})
}

func TestASurveyOfManyPagesDoesNotWaitForTheBeat(t *testing.T) {
	simulate(t, segmentPerBatch(), func(t *testing.T, r *rig) {
		r.longLog()
		r.cfg, r.interval = unrolled(), testInterval
		var pages atomic.Int64
		r.inject(func(op, key string) error {
			if op == "list" && key == r.dirs[orders] {
				pages.Add(1)
			}
			return nil
		})
		r.start()
		if r.trickle(2 * testInterval); pages.Load() < 800/listPageSize {
			t.Fatalf("%d pages were listed", pages.Load())
		}
	})
}

func TestAThousandPartitionsSpreadTheirUploadsAndKeepTheBound(t *testing.T) {
	const seconds = 12
	synctest.Test(t, func(t *testing.T) {
		bucket := keepBound(t, false, seconds*time.Second, make([]time.Duration, 1000))
		// They are all written to at the same instants. The first uploads, which know nothing
		// of the store yet, come sooner; after them an even spread is 800 PUTs a second.
		bucket.mu.Lock()
		defer bucket.mu.Unlock()
		for second, puts := range bucket.bySecond {
			if steady := time.Now().Unix()-second < seconds/2; puts > 2250 || steady && puts > 850 {
				t.Fatalf("PUTs by second: %v", bucket.bySecond)
			}
		}
	})
}
