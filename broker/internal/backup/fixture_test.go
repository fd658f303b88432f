package backup

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/meta/metatest"
)

const (
	delay   = time.Minute
	putTime = 10 * time.Millisecond
)

var errDown = errors.New("the store is down")

// world is a cluster and a bucket in memory, so that time can be simulated.
type world struct {
	*Keeper

	mu           sync.Mutex
	etcd         *metatest.Store
	changed      chan struct{}
	controller   bool
	down         bool
	failed       error
	tries        int
	descriptions map[int64]string
	writes       int
	objects      map[meta.TopicID]int
	log          strings.Builder
}

// simulate runs test against a started Keeper.
func simulate(t *testing.T, controller bool, test func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{
			etcd: metatest.New(), changed: make(chan struct{}), controller: controller,
			descriptions: map[int64]string{}, objects: map[meta.TopicID]int{},
		}
		w.etcd.Start(1, false)
		w.start()
		defer func() { w.Close() }()
		test(t, w)
	})
}

func (w *world) start() {
	w.Keeper = Start(w, w, Config{DeleteDelay: delay, Logger: slog.New(slog.NewTextHandler(w, nil))})
}

// do changes the world and wakes the Keeper.
func (w *world) do(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
	close(w.changed)
	w.changed = make(chan struct{})
}

func (w *world) create(name string, objects int) (t *meta.Topic) {
	w.do(func() {
		t = w.etcd.Create(name, []int32{1})
		w.objects[t.ID] = objects
	})
	return t
}

// after lets time pass, and then checks what holds.
func (w *world) after(t *testing.T, d time.Duration, what string, holds func() bool) {
	t.Helper()
	time.Sleep(d)
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	if !holds() {
		t.Fatalf("not so: %s\ndescriptions %v\nobjects %v\n%s", what, w.descriptions, w.objects, &w.log)
	}
}

func (w *world) newest() int64 {
	return slices.Max(slices.AppendSeq([]int64{0}, maps.Keys(w.descriptions)))
}

func (w *world) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.log.Write(line)
}

func (w *world) Image() *meta.Image {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.etcd.Image
}

func (w *world) Changed() <-chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.changed
}

func (w *world) Sync(context.Context) (*meta.Image, error) { return w.Image(), nil }

func (w *world) Controls(*meta.Image) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.controller
}

func (w *world) RemoveTombstone(_ context.Context, id meta.TopicID) (int64, error) {
	w.do(func() { w.etcd.Commit(w.etcd.Image.RemoveTombstone(id)) })
	return w.Image().Revision, nil
}

func (w *world) Fail(fault error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.failed = fault
	return fault
}

// store makes a call to the bucket, unless that is down.
func (w *world) store(call func()) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.tries++; w.down {
		return errDown
	}
	call()
	return nil
}

func (w *world) Describe(_ context.Context, revision int64, body []byte) error {
	time.Sleep(putTime)
	return w.store(func() { w.descriptions[revision], w.writes = string(body), w.writes+1 })
}

func (w *world) Described(context.Context) (revision int64, err error) {
	err = w.store(func() { revision = w.newest() })
	return revision, err
}

func (w *world) PruneDescriptions(_ context.Context, before int64) error {
	return w.store(func() { maps.DeleteFunc(w.descriptions, func(r int64, _ string) bool { return r < before }) })
}

func (w *world) PurgeTopic(_ context.Context, _ string, id [16]byte) (found int, err error) {
	err = w.store(func() {
		tombstones := w.descriptions[w.newest()]
		if _, tombstones, _ = strings.Cut(tombstones, `"tombstones"`); !strings.Contains(tombstones, meta.TopicID(id).String()) {
			panic("a topic is purged that the bucket does not show as deleted")
		}
		found, w.objects[id] = w.objects[id], 0
	})
	return found, err
}
