package cache

import (
	"container/list"
	"context"
	"fmt"
	"io"
	"path"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/segment"
	"github.com/firn/firn/tier/store"
)

// index caches manifest pages and .meta objects, and evicts the least recently
// used. They live on the heap, so eviction takes nothing from one who holds a node.
type index struct {
	store    store.Store
	crew     *crew
	gate     *gate
	capacity int64

	held, downloaded atomic.Int64

	mu     sync.Mutex
	nodes  map[nodeName]*node
	recent list.List // of the loaded nodes, least recently used first
}

type nodeName struct{ dir, entry string }

// node is what a manifest entry leads to: a page's entries or a segment's blocks.
type node struct {
	name nodeName
	slot *list.Element // nil while it loads; guarded by the index's lock

	// These are fixed once done is closed.
	done    chan struct{}
	err     error
	entries manifest.Entries
	meta    segment.Meta // without producers
	logKey  string
}

// place returns where a segment's i-th block lies.
func (n *node) place(i int) place {
	p := place{Block: n.meta.Blocks[i], key: n.logKey, limit: n.meta.End, aborts: n.meta.Aborts}
	if i+1 < len(n.meta.Blocks) {
		p.limit = n.meta.Blocks[i+1].Base
	}
	return p
}

// footprint estimates the node's memory.
func (n *node) footprint() int64 {
	const overhead, name = 512, 64
	return overhead +
		int64(len(n.entries))*int64(unsafe.Sizeof(manifest.Entry{})+name) +
		int64(len(n.meta.Blocks))*int64(unsafe.Sizeof(segment.Block{})) +
		int64(len(n.meta.Aborts))*int64(unsafe.Sizeof(segment.Abort{}))
}

func newIndex(s store.Store, crew *crew, gate *gate, capacity int64) *index {
	return &index{store: s, crew: crew, gate: gate, capacity: capacity, nodes: make(map[nodeName]*node)}
}

func nodeAddress(dir string, e manifest.Entry) address {
	if e.IsPage() {
		return address{key: path.Join(dir, e.Name)}
	}
	return address{key: path.Join(dir, e.Meta())}
}

// find returns e's node if it is in memory or on its way.
func (x *index) find(dir string, e manifest.Entry) (n *node, loaded bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	n = x.nodes[nodeName{dir, e.Name}]
	if n == nil || n.slot == nil {
		return n, false
	}
	x.recent.MoveToBack(n.slot)
	return n, true
}

// peek returns e's node, or ErrPending if that would take a wait.
func (x *index) peek(dir string, e manifest.Entry) (*node, error) {
	if n, loaded := x.find(dir, e); loaded {
		return n, nil
	}
	return nil, ErrPending
}

// prefetch is peek, but also begins the download if a slot is spare.
func (x *index) prefetch(dir string, e manifest.Entry) (*node, error) {
	n, loaded := x.find(dir, e)
	if loaded {
		return n, nil
	}
	if n == nil {
		if leave, ok := x.gate.enterEarly(nodeAddress(dir, e)); ok {
			x.begin(dir, e, leave)
		}
	}
	return nil, ErrPending
}

// await returns e's node, from the store if need be.
func (x *index) await(ctx context.Context, dir string, e manifest.Entry) (*node, error) {
	n, _ := x.find(dir, e)
	if n == nil {
		leave, err := x.gate.enter(ctx, nodeAddress(dir, e))
		if err != nil {
			return nil, err
		}
		n = x.begin(dir, e, leave)
	}
	select {
	case <-n.done:
		return n, n.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// begin starts to download e's node, unless someone else just has.
func (x *index) begin(dir string, e manifest.Entry, leave func()) *node {
	x.mu.Lock()
	defer x.mu.Unlock()
	name := nodeName{dir, e.Name}
	if n := x.nodes[name]; n != nil {
		leave()
		return n
	}
	n := &node{name: name, done: make(chan struct{})}
	started := x.crew.start(func() {
		at := nodeAddress(dir, e)
		n.err = x.load(n, at.key, e)
		x.gate.report(at, n.err)
		leave()
		x.finish(n)
	})
	if started {
		x.nodes[name] = n
	} else {
		leave()
		n.err = ErrClosed
		close(n.done)
	}
	return n
}

func (x *index) load(n *node, key string, e manifest.Entry) error {
	data, err := x.get(key)
	if err != nil {
		return fmt.Errorf("download %s: %w", key, err)
	}
	if e.IsPage() {
		n.entries, err = manifest.DecodePage(key, e, data)
		return err
	}
	meta, err := manifest.DecodeMeta(key, e, data)
	if err != nil {
		return err
	}
	n.meta = segment.Meta{Base: meta.Base, End: e.End, Blocks: meta.Blocks, Aborts: meta.Aborts}
	n.logKey = path.Join(n.name.dir, e.Log())
	return nil
}

func (x *index) get(key string) ([]byte, error) {
	body, err := x.store.Get(x.crew.ctx, key, 0, -1)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	data, err := io.ReadAll(body)
	x.downloaded.Add(int64(len(data)))
	return data, err
}

func (x *index) finish(n *node) {
	x.mu.Lock()
	defer x.mu.Unlock()
	close(n.done)
	if n.err != nil || n.footprint() > x.capacity {
		delete(x.nodes, n.name)
		return
	}
	for x.held.Load()+n.footprint() > x.capacity {
		oldest := x.recent.Remove(x.recent.Front()).(*node)
		delete(x.nodes, oldest.name)
		x.held.Add(-oldest.footprint())
	}
	n.slot = x.recent.PushBack(n)
	x.held.Add(n.footprint())
}
