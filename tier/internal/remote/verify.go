package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"

	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/segment"
	"github.com/firn/firn/tier/store"
)

// A Finding is an object that is [Lost] or, with any other error, could not be checked.
type Finding struct {
	Key string
	// Entry lists the object. It is zero for a manifest.
	Entry manifest.Entry
	// The offsets that cannot be read lie in [From, To). There are none if the object
	// is merely too long.
	From, To int64
	Err      error
}

// Repeats reports whether again finds the object of f lost once more. Either may be nil.
func (f *Finding) Repeats(again *Finding) bool {
	return f != nil && again != nil && f.Key == again.Key && Lost(again.Err)
}

// An Inspector holds one partition's objects against what lists them. It changes
// nothing, and its findings cast no doubt on the bucket: an object that is gone may
// have been replaced, which only a later manifest can tell.
type Inspector struct {
	bucket *Bucket
	dir    string
	pace   func(ctx context.Context, bytes int64) error
}

// Inspector does no I/O. Unless it is nil, pace is told of each GET beforehand and may
// wait. It is given the bytes of batches, and 0 for any other object.
func (b *Bucket) Inspector(dir string, pace func(ctx context.Context, bytes int64) error) Inspector {
	if pace == nil {
		pace = func(context.Context, int64) error { return nil }
	}
	return Inspector{b, dir, pace}
}

func (in Inspector) get(ctx context.Context, name string) ([]byte, error) {
	if err := in.pace(ctx, 0); err != nil {
		return nil, err
	}
	return in.bucket.get(ctx, in.dir+name)
}

// CheckManifest reads a manifest that stands for the offsets in [from, to).
func (in Inspector) CheckManifest(ctx context.Context, name string, from, to int64) *Finding {
	if _, err := in.manifest(ctx, name); err != nil {
		return &Finding{Key: in.dir + name, From: from, To: max(from, to), Err: err}
	}
	return nil
}

func (in Inspector) manifest(ctx context.Context, name string) (*manifest.Manifest, error) {
	data, err := in.get(ctx, name)
	if err != nil {
		return nil, err
	}
	m, err := manifest.Decode(in.dir+name, data)
	if err == nil && m.Name != name {
		return nil, &segment.CorruptError{Name: in.dir + name, Err: fmt.Errorf("it calls itself %s", m.Name)}
	}
	return m, err
}

// Index reads a segment's .meta object.
func (in Inspector) Index(ctx context.Context, e manifest.Entry) (*segment.Meta, error) {
	data, err := in.get(ctx, e.Meta())
	if err != nil {
		return nil, err
	}
	return manifest.DecodeMeta(in.dir+e.Meta(), e, data)
}

func (in Inspector) page(ctx context.Context, e manifest.Entry) (manifest.Entries, error) {
	data, err := in.get(ctx, e.Name)
	if err != nil {
		return nil, err
	}
	return manifest.DecodePage(in.dir+e.Name, e, data)
}

// Segments yields, in order, the segments that hold any of [from, to). In place of those
// of a page that cannot be read, it yields the page with a finding, and goes on.
func (in Inspector) Segments(ctx context.Context, entries manifest.Entries, from, to int64) iter.Seq2[manifest.Entry, *Finding] {
	wanted := func(e manifest.Entry) bool { return e.End > from && e.Base < to }
	return func(yield func(manifest.Entry, *Finding) bool) { in.descend(ctx, entries, wanted, yield) }
}

// descend is Segments for the entries that are wanted, which is asked once of each.
func (in Inspector) descend(
	ctx context.Context, entries manifest.Entries, wanted func(manifest.Entry) bool, yield func(manifest.Entry, *Finding) bool,
) (more bool) {
	for _, e := range entries {
		if !wanted(e) {
			continue
		}
		if !e.IsPage() {
			more = yield(e, nil)
		} else if listed, err := in.page(ctx, e); err != nil {
			more = yield(e, in.whole(e, e.Name, err))
		} else {
			more = in.descend(ctx, listed, wanted, yield)
		}
		if !more {
			return false
		}
	}
	return true
}

// whole returns a finding that costs all of an entry's offsets.
func (in Inspector) whole(e manifest.Entry, name string, err error) *Finding {
	return &Finding{Key: in.dir + name, Entry: e, From: e.Base, To: e.End, Err: err}
}

// Read checks a segment's index, and every block and batch from the block that holds
// offset on, or about maxBytes of them. It returns the offset at which it has stopped.
func (in Inspector) Read(ctx context.Context, e manifest.Entry, offset, maxBytes int64) (next int64, _ *Finding) {
	meta, err := in.Index(ctx, e)
	if err != nil {
		return e.End, in.whole(e, e.Meta(), err)
	}
	first := meta.Find(offset)
	end := first + 1
	for end < len(meta.Blocks) && meta.Blocks[end].Position-meta.Blocks[first].Position < maxBytes {
		end++
	}
	p := in.newProof(e, meta, first)
	if err = in.copyBlocks(ctx, p, end); err != nil {
		return e.End, in.whole(e, e.Log(), err)
	}
	return p.base(end), p.conclude(end)
}

// ReadAll is Read for all of a segment.
func (in Inspector) ReadAll(ctx context.Context, e manifest.Entry) *Finding {
	_, found := in.Read(ctx, e, e.Base, math.MaxInt64)
	return found
}

// copyBlocks writes to p what the object has of the blocks below end and, if that is all
// of them, whatever follows.
func (in Inspector) copyBlocks(ctx context.Context, p *proof, end int) error {
	from := p.position
	length := p.start(end) - from
	if err := in.pace(ctx, length); err != nil {
		return err
	}
	if end < len(p.meta.Blocks) {
		if err := in.copyRange(ctx, p, p.key, from, length); !errors.Is(err, store.ErrShort) {
			return err
		}
	}
	if err := in.copyRange(ctx, p, p.key, p.position, -1); !errors.Is(err, store.ErrShort) && !errors.Is(err, errSurplus) {
		return err
	}
	return nil
}

func (in Inspector) copyRange(ctx context.Context, to io.Writer, key string, position, length int64) error {
	body, err := in.bucket.cfg.Store.Get(ctx, key, position, length)
	if err != nil {
		return err
	}
	defer body.Close()
	_, err = io.Copy(to, body)
	return err
}

// Glance checks a segment's index, and the size of its batches as a listing gave it. If
// the listing lacked them, size is negative and the store is asked for their last byte.
func (in Inspector) Glance(ctx context.Context, e manifest.Entry, size int64) *Finding {
	meta, err := in.Index(ctx, e)
	if err != nil {
		return in.whole(e, e.Meta(), err)
	}
	if size >= 0 {
		return in.newProof(e, meta, 0).sized(size)
	}
	return in.probe(ctx, e)
}

func (in Inspector) probe(ctx context.Context, e manifest.Entry) *Finding {
	key := in.dir + e.Log()
	switch err := in.copyRange(ctx, io.Discard, key, e.Bytes-1, 1); {
	case err == nil:
		return nil
	case errors.Is(err, store.ErrShort):
		return in.whole(e, e.Log(), &segment.CorruptError{Name: key, Err: fmt.Errorf("it has fewer than its %d bytes", e.Bytes)})
	default:
		return in.whole(e, e.Log(), err)
	}
}
