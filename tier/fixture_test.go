package tier

import (
	"bytes"
	"cmp"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/memfs"
)

const (
	deleteDelay = time.Second
	clusterID   = "cluster"
	logDirPath  = "/data"
)

var (
	orders = ID{Topic: "orders", TopicID: [16]byte{1}}
	// tiered rolls after every third batch that fill appends.
	tiered = LogConfig{
		SegmentBytes: 400, SegmentAge: math.MaxInt64, IndexBytes: 1 << 20, IndexInterval: 100,
		FlushRecords: math.MaxInt64, FlushAge: math.MaxInt64, Tiering: Upload,
	}
)

// rig is one broker's storage with one log, and what that log should hold.
type rig struct {
	*cloud
	t    *testing.T
	disk *memfs.FS
	cfg  LogConfig
	// scrubInterval and interval, the upload interval, take effect at the next boot.
	scrubInterval, interval time.Duration
	// generation does too.
	generation int32
	// warnings holds what was logged at that level and above.
	warnings warnings

	link   *link
	engine *Engine
	log    *Log

	batches []record.Batch
}

type warnings struct {
	sync.Mutex
	text strings.Builder
}

func (w *warnings) Write(line []byte) (int, error) {
	w.Lock()
	defer w.Unlock()
	return w.text.Write(line)
}

func (w *warnings) String() string {
	w.Lock()
	defer w.Unlock()
	return w.text.String()
}

// simulate runs test in simulated time, on a rig that leads an empty log.
func simulate(t *testing.T, cfg LogConfig, test func(*testing.T, *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{cloud: newCloud(t), t: t, disk: memfs.New(), cfg: cfg}
		defer func() { r.kill() }()
		r.start()
		test(t, r)
	})
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// boot opens the log as a starting broker does, before it leads.
func (r *rig) boot() (err error) {
	r.link = &link{cloud: r.cloud}
	r.engine, err = Open(Config{
		NodeID: 1, Dirs: []string{logDirPath}, MinFreeBytes: 1 << 16, CacheBytes: 1 << 20,
		DeleteDelay: deleteDelay, ProducerExpiry: 24 * time.Hour, ScrubInterval: r.scrubInterval, UploadInterval: r.interval,
		Store: r.link, FS: orderlyDisk{r.disk, r.cloud},
		Logger: slog.New(slog.NewTextHandler(&r.warnings, &slog.HandlerOptions{Level: slog.LevelWarn})),
	})
	if err == nil {
		err = r.engine.Join(Cluster{ID: clusterID, Generation: r.generation}, r.link)
	}
	if err != nil {
		return err
	}
	r.locked(func() { r.dirs[orders] = r.engine.bucket.PartitionDir(orders.Topic, orders.TopicID, 0) })
	r.log, err = r.engine.OpenLog(orders, r.cfg, r.state(orders))
	if err == nil && r.post.holding() {
		r.post.adopt(r)
	}
	return err
}

func (r *rig) start() {
	r.t.Helper()
	r.must(r.boot())
	r.elect()
}

// elect has the log lead in a new epoch.
func (r *rig) elect() {
	r.depose()
	r.mirror()
}

// depose ends the epoch without telling the log.
func (r *rig) depose() {
	r.locked(func() {
		state := r.states[orders]
		state.Epoch++
		r.states[orders] = state
	})
}

// mirror tells the log what the catalog holds, and that it leads alone.
func (r *rig) mirror() {
	r.update(true)
	r.replicated(Alone)
}

func (r *rig) update(leader bool) {
	state := r.state(orders)
	state.Leader = leader
	r.log.Update(state)
}

// uploadEvery sets the upload interval, for this process and the next.
func (r *rig) uploadEvery(interval time.Duration) {
	r.interval = interval
	r.engine.SetUploadInterval(interval)
}

func (r *rig) configure(tiering Tiering) {
	r.cfg.Tiering = tiering
	r.log.Configure(r.cfg)
}

// replicated tells the log how far its followers have come.
func (r *rig) replicated(end int64) { r.log.SetReplicas(r.state(orders).Epoch, Replicas{End: end}) }

func (r *rig) stop() {
	r.t.Helper()
	r.must(r.engine.Close(1))
	r.must(r.engine.Unlock())
	r.engine = nil
}

// kill ends the process, and leaves the disk as the next one finds it.
func (r *rig) kill() { r.crash((*memfs.FS).AfterKill) }

func (r *rig) crash(remains func(*memfs.FS) *memfs.FS) {
	if r.engine == nil {
		return
	}
	r.locked(func() { r.link.dead.Store(true) })
	r.disk = remains(r.disk)
	_ = r.engine.Close(0)
	r.engine = nil
}

// pass lets simulated time go by, and all that was due happen.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// settle waits out every backoff, delay and survey.
func settle() { pass(4*longestPause + 4*deleteDelay) }

func (r *rig) end() int64 {
	if len(r.batches) == 0 {
		return 0
	}
	return r.batches[len(r.batches)-1].NextOffset()
}

// batchAt builds a batch with a record for each timestamp.
func batchAt(producer *record.Producer, timestamps ...int64) record.Batch {
	var records []record.Record
	for _, ts := range timestamps {
		records = append(records, record.Record{Timestamp: ts, Value: fmt.Appendf(nil, "at %12d", ts)})
	}
	return record.Build(record.None, producer, records...)
}

func (r *rig) append(batch record.Batch) Appended {
	r.t.Helper()
	a, err := r.log.Append(batch, time.Now())
	r.must(err)
	r.batches = append(r.batches, batch)
	return a
}

// fill appends batches of two records, each with its offset as its timestamp.
func (r *rig) fill(batches int) {
	r.t.Helper()
	for range batches {
		r.append(batchAt(nil, r.end(), r.end()+1))
	}
}

func (r *rig) roll() {
	r.t.Helper()
	if local := r.log.Layout().Local; len(local) > 0 {
		r.must(r.log.Roll(local[len(local)-1].Base))
	}
}

// makeCold leaves none of the log on disk.
func (r *rig) makeCold() {
	r.t.Helper()
	r.roll()
	settle()
	r.log.Evict(math.MaxInt64)
	synctest.Wait()
	if o := r.offsets(); o.LocalStart != o.End {
		r.t.Fatalf("the log is not cold: %+v", r.log.Status())
	}
}

func (r *rig) offsets() Offsets {
	r.t.Helper()
	o, err := r.log.Offsets()
	r.must(err)
	return o
}

// read returns what one Read does.
func (r *rig) read(offset int64, maxBytes int) []byte {
	r.t.Helper()
	f, err := r.log.Read(offset, maxBytes, true)
	r.must(err)
	defer f.Records.Release()
	data, err := f.Records.AppendTo(nil)
	r.must(err)
	return data
}

// check compares a Read with the batches that were appended, and returns the
// offset that follows it.
func (r *rig) check(offset int64, maxBytes int) (next int64) {
	r.t.Helper()
	data, next := r.read(offset, maxBytes), offset
	i, _ := slices.BinarySearchFunc(r.batches, offset+1, func(b record.Batch, end int64) int { return cmp.Compare(b.NextOffset(), end) })
	for ; len(data) > 0; i++ {
		var same bool
		if data, same = bytes.CutPrefix(data, r.batches[i]); !same {
			r.t.Fatalf("a read from %d differs at offset %d", offset, r.batches[i].BaseOffset())
		}
		next = r.batches[i].NextOffset()
	}
	return next
}

// verify reads the whole log back.
func (r *rig) verify() {
	r.t.Helper()
	o := r.offsets()
	if o.HighWatermark != r.end() || o.Start != r.state(orders).Start {
		r.t.Fatalf("the log has %+v, and should span [%d, %d)", o, r.state(orders).Start, r.end())
	}
	for offset, waits := o.Start, 0; offset < o.End; {
		next := r.check(offset, 1000)
		if next == offset {
			if waits++; waits > 1000 {
				r.t.Fatalf("offset %d does not come: %+v", offset, r.log.Status())
			}
			pass(10 * latency)
			continue
		}
		offset, waits = next, 0
	}
}

// files returns the names in a directory that end in suffix.
func (r *rig) files(dir, suffix string) (names []string) {
	r.t.Helper()
	entries, err := r.disk.ReadDir(dir)
	r.must(err)
	for _, e := range entries {
		if strings.HasSuffix(e.Name(), suffix) {
			names = append(names, e.Name())
		}
	}
	return names
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func mentions(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Fatalf("got %v, want an error that mentions %q", err, words)
	}
}
