package tier

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/store"
)

// latency is the simulated time that a call takes on its way out, and back.
const latency = 2 * time.Millisecond

var (
	errDown = errors.New("out of service")
	errLost = errors.New("the answer was lost") // The call has had its effect.
	errDead = errors.New("the caller's process has ended")
)

// fault decides the fate of a call: put, get, list, delete, probe, or a Catalog's
// pointer, start, pointers or describe.
type fault func(op, key string) error

// failing fails the calls of one kind whose keys end in suffix; "" is any kind.
func failing(op, suffix string, err error) fault {
	return func(o, key string) error {
		if (op == "" || o == op) && strings.HasSuffix(key, suffix) {
			return err
		}
		return nil
	}
}

func storeDown(op, _ string) error {
	if slices.Contains([]string{"put", "get", "list", "delete", "probe"}, op) {
		return errDown
	}
	return nil
}

// cloud is a bucket and a catalog in memory. It fails the test when a caller
// breaks a rule of the cold tier.
type cloud struct {
	t *testing.T
	// post, if set, decides when each call arrives and each task runs.
	post *post
	// outdated is set while a broker is registered that reads only the first formats.
	outdated atomic.Bool

	mu      sync.Mutex
	fault   fault
	calls   map[string]int
	objects map[string][]byte
	states  map[ID]State
	dirs    map[ID]string

	stored   map[string]time.Time
	used     map[string]bool
	lost     map[string]bool      // by the test's own doing
	listed   map[string]bool      // by committed manifests
	unlisted map[string]time.Time // since when
}

func newCloud(t *testing.T) *cloud {
	return &cloud{
		t: t, calls: map[string]int{}, objects: map[string][]byte{}, states: map[ID]State{}, dirs: map[ID]string{},
		used: map[string]bool{}, lost: map[string]bool{}, listed: map[string]bool{}, unlisted: map[string]time.Time{},
		stored: map[string]time.Time{},
	}
}

func (c *cloud) locked(do func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	do()
}

func (c *cloud) inject(f fault) { c.locked(func() { c.fault = f }) }

func (c *cloud) count(op string) (n int) {
	c.locked(func() { n = c.calls[op] })
	return n
}

func (c *cloud) state(id ID) (s State) {
	c.locked(func() { s = c.states[id] })
	return s
}

// keys returns the keys that contain part, in order.
func (c *cloud) keys(part string) (keys []string) {
	c.locked(func() { keys = slices.Sorted(maps.Keys(c.objects)) })
	return slices.DeleteFunc(keys, func(key string) bool { return !strings.Contains(key, part) })
}

// orphans returns the keys of partitions' objects that no committed manifest lists.
func (c *cloud) orphans() []string {
	keys := c.keys("/topics/")
	c.locked(func() { keys = slices.DeleteFunc(keys, func(key string) bool { return c.listed[key] }) })
	return keys
}

// commit moves a pointer, and checks that all that it stands for exists.
func (c *cloud) commit(id ID, next Pointer) {
	dir := c.dirs[id]
	for key := range c.listed {
		if strings.HasPrefix(key, dir) {
			delete(c.listed, key)
			c.unlisted[key] = time.Now()
		}
	}
	list := func(name string) []byte {
		if c.listed[dir+name] = true; c.objects[dir+name] == nil && !c.lost[dir+name] {
			c.t.Errorf("%s is committed and does not exist", name)
		}
		return c.objects[dir+name]
	}
	m, err := manifest.Decode(next.Manifest, list(next.Manifest))
	if err == nil {
		err = m.Entries.Walk(
			func(page manifest.Entry) (manifest.Entries, error) {
				if c.lost[dir+page.Name] {
					return nil, nil
				}
				return manifest.DecodePage(page.Name, page, list(page.Name))
			},
			func(e manifest.Entry) {
				for _, name := range e.Objects() {
					list(name)
				}
			})
	}
	state := c.states[id]
	if err != nil || m.Start > state.Start || m.End > state.Start && m.Entries[0].Base > state.Start {
		c.t.Errorf("the manifest does not cover the log from %d: %+v, %v", state.Start, m, err)
	}
	state.Pointer = next
	c.states[id] = state
}

// link is one process's way to the cloud: its Store and its Catalog.
type link struct {
	*cloud
	dead atomic.Bool
}

func (l *link) call(ctx context.Context, op, key string, effect func() error) (err error) {
	if l.post.holding() {
		return l.post.call(ctx, l, op, key, effect)
	}
	travel := func() error {
		select {
		case <-time.After(latency):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if err := travel(); err != nil {
		return err
	}
	l.locked(func() {
		if l.calls[op]++; l.dead.Load() {
			err = errDead
		} else if l.fault != nil {
			err = l.fault(op, key)
		}
		if err == nil {
			err = effect()
		} else if errors.Is(err, errLost) {
			_ = effect()
		}
	})
	return errors.Join(err, travel())
}

func nothing() error { return nil }

func (l *link) Probe(ctx context.Context) error { return l.call(ctx, "probe", "", nothing) }

func (l *link) Put(ctx context.Context, key string, body *io.SectionReader, _ store.Class) error {
	data, err := io.ReadAll(body)
	if err != nil {
		return err
	}
	return l.call(ctx, "put", key, func() error {
		if l.used[key] && !strings.Contains(key, "/generation/") {
			l.t.Errorf("%s is written twice", key)
		}
		l.objects[key], l.used[key], l.unlisted[key] = data, true, time.Now()
		l.stored[key] = time.Now()
		return nil
	})
}

func (l *link) Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	var data []byte
	err := l.call(ctx, "get", key, func() error {
		if data = l.objects[key]; data == nil {
			return fmt.Errorf("%s: %w", key, store.ErrNotFound)
		}
		if offset+max(length, 0) > int64(len(data)) {
			return fmt.Errorf("%s: %w", key, store.ErrShort)
		}
		if data = data[offset:]; length >= 0 {
			data = data[:length]
		}
		return nil
	})
	return io.NopCloser(bytes.NewReader(data)), err
}

func (l *link) List(ctx context.Context, dir string) iter.Seq2[store.Object, error] {
	return func(yield func(store.Object, error) bool) {
		var objects []store.Object
		err := l.call(ctx, "list", dir, func() error {
			for key, data := range l.objects {
				objects = append(objects, store.Object{Key: key, Size: int64(len(data)), Modified: l.stored[key]})
			}
			return nil
		})
		if err != nil {
			yield(store.Object{}, err)
			return
		}
		for _, object := range objects {
			if strings.HasPrefix(object.Key, dir) && !yield(object, nil) {
				return
			}
		}
	}
}

func (l *link) Delete(ctx context.Context, keys []string) error {
	if len(keys) == 0 {
		return nil
	}
	return l.call(ctx, "delete", keys[0], func() error {
		for _, key := range keys {
			_, ofPartition := manifest.ParseName(path.Base(key))
			if since := time.Since(l.unlisted[key]); l.listed[key] || ofPartition && l.objects[key] != nil && since < deleteDelay {
				l.t.Errorf("%s is deleted while listed (%v), or %v after", key, l.listed[key], since)
			}
			delete(l.objects, key)
		}
		return nil
	})
}

func (l *link) Unfinished(ctx context.Context, dir string) ([]store.Upload, error) {
	return nil, l.call(ctx, "list", dir, nothing)
}

func (l *link) Abort(context.Context, store.Upload) error {
	return errors.New("no upload is unfinished")
}

func (l *link) CommitPointer(ctx context.Context, id ID, epoch int32, prev, next Pointer) error {
	return l.call(ctx, "pointer", "", func() error {
		switch state := l.states[id]; {
		case state.Pointer == next:
		case state.Epoch != epoch || state.Pointer != prev:
			return ErrFenced
		default:
			l.commit(id, next)
		}
		return nil
	})
}

func (l *link) CommitStart(ctx context.Context, id ID, epoch int32, start int64) error {
	return l.call(ctx, "start", "", func() error {
		state := l.states[id]
		if state.Epoch != epoch {
			return ErrFenced
		}
		state.Start = max(state.Start, start)
		l.states[id] = state
		return nil
	})
}

func (l *link) Pointers(ctx context.Context) (map[ID]Pointer, error) {
	pointers := map[ID]Pointer{}
	return pointers, l.call(ctx, "pointers", "", func() error {
		for id, state := range l.states {
			pointers[id] = state.Pointer
		}
		return nil
	})
}

func (l *link) AllRead(string, int) bool { return !l.outdated.Load() }

func (l *link) AwaitDescription(ctx context.Context, _ ID) error {
	return l.call(ctx, "describe", "", nothing)
}
