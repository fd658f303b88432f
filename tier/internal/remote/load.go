package remote

import (
	"context"
	"errors"
	"fmt"

	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/producer"
	"github.com/firn/firn/tier/internal/segment"
	"github.com/firn/firn/tier/store"
)

// Manifest reads a committed manifest.
func (b *Bucket) Manifest(ctx context.Context, dir, name string) (*manifest.Manifest, error) {
	data, err := b.get(ctx, dir+name)
	if errors.Is(err, store.ErrNotFound) {
		b.doubt()
	}
	if err != nil {
		return nil, err
	}
	return decodeManifest(dir, name, data)
}

// RecentManifest is Manifest, unless a check has just read it.
func (b *Bucket) RecentManifest(ctx context.Context, dir, name string) (*manifest.Manifest, error) {
	if data, ok := b.stash.take(dir + name); ok {
		return decodeManifest(dir, name, data)
	}
	return b.Manifest(ctx, dir, name)
}

func decodeManifest(dir, name string, data []byte) (*manifest.Manifest, error) {
	m, err := manifest.Decode(dir+name, data)
	if err == nil && m.Name != name {
		return nil, &segment.CorruptError{Name: dir + name, Err: fmt.Errorf("it calls itself %s", m.Name)}
	}
	return m, err
}

// Frontier returns the state at m's end.
func (b *Bucket) Frontier(ctx context.Context, dir string, m *manifest.Manifest) (manifest.Frontier, error) {
	if len(m.Producers) > 0 {
		return m.Frontier, checkSnapshot(dir+m.Name, m.Producers)
	}
	return b.lastFrontier(ctx, dir, m)
}

// lastFrontier asks m's last segment even if m has a copy, and so shows whether that is lost.
func (b *Bucket) lastFrontier(ctx context.Context, dir string, m *manifest.Manifest) (manifest.Frontier, error) {
	if len(m.Entries) == 0 {
		return m.Frontier, checkSnapshot(dir+m.Name, m.Producers)
	}
	last := m.Entries[len(m.Entries)-1]
	for last.IsPage() {
		listed, err := b.Pages(ctx, dir)(last)
		if err != nil {
			return manifest.Frontier{}, err
		}
		last = listed[len(listed)-1]
	}
	data, err := b.get(ctx, dir+last.Meta())
	if err != nil {
		return manifest.Frontier{}, err
	}
	meta, err := manifest.DecodeMeta(dir+last.Meta(), last, data)
	if err != nil {
		return manifest.Frontier{}, err
	}
	return manifest.Frontier{Producers: meta.Producers, Aborts: meta.Aborts.From(m.End)}, checkSnapshot(dir+last.Meta(), meta.Producers)
}

func checkSnapshot(key string, snapshot []byte) error {
	return segment.CheckVersion("the producer snapshot in "+key, producer.VersionOf(snapshot), producer.SnapshotVersion)
}

// Lost reports whether err says that an object is gone or damaged, which trying
// again will not mend.
func Lost(err error) bool {
	_, damaged := errors.AsType[*segment.CorruptError](err)
	return damaged || errors.Is(err, store.ErrNotFound)
}

// Pages reads the pages of a partition's manifests.
func (b *Bucket) Pages(ctx context.Context, dir string) manifest.PageReader {
	return func(page manifest.Entry) (manifest.Entries, error) {
		data, err := b.get(ctx, dir+page.Name)
		if err != nil {
			return nil, err
		}
		return manifest.DecodePage(dir+page.Name, page, data)
	}
}

// CheckSequence returns ErrRolledBack if a partition's directory shows that etcd
// has forgotten a commit. Committed reads the pointer's sequence afresh.
func (b *Bucket) CheckSequence(ctx context.Context, dir string, committed func(context.Context) (int64, error)) error {
	keys, err := b.keys(ctx, dir)
	if err != nil {
		return err
	}
	sequence, err := committed(ctx)
	if err != nil {
		return err
	}
	return judgeSequence(dir, sequence, b.highestSequence(keys))
}
