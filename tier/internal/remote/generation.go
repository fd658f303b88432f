package remote

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/store"
)

// epochBits is how many bits of a leader epoch lie below its generation.
const epochBits = 24

// ErrContested says that two restores wanted the same generation.
var ErrContested = errors.New("another restore of this cluster is at work")

// A marker is an object in generation/. That of a generation has its number for a name,
// and that of a restore which wanted it has a token after the number.
type marker struct {
	generation int32
	token      string
}

func (b *Bucket) markerKey(token string) string {
	return strings.TrimSuffix(fmt.Sprintf("%sgeneration/%d.%s", b.root, b.cfg.Generation, token), ".")
}

func (b *Bucket) markers(ctx context.Context) (markers []marker, err error) {
	keys, err := b.list(ctx, b.root+"generation/")
	for _, key := range keys {
		number, token, _ := strings.Cut(path.Base(key), ".")
		if generation, malformed := strconv.ParseUint(number, 10, 31); malformed == nil {
			markers = append(markers, marker{int32(generation), token})
		}
	}
	return markers, err
}

// mark writes the same bytes whoever calls it, so a race to write them is harmless.
func (b *Bucket) mark(ctx context.Context, token string) error {
	body := fmt.Appendf(nil, `{"version":%d,"cluster_id":%q,"generation":%d}`, generationVersion, b.cfg.ClusterID, b.cfg.Generation)
	return b.put(ctx, b.markerKey(token), body, store.Vital)
}

// owned reports whether the bucket has this generation's object. It is an error
// if it has a later one.
func (b *Bucket) owned(ctx context.Context) (bool, error) {
	markers, err := b.markers(ctx)
	for _, m := range markers {
		if m.token == "" && m.generation > b.cfg.Generation {
			return false, fmt.Errorf("%w: it is generation %d, and the bucket has been restored into generation %d. "+
				"Nothing more is written or deleted: move the clients to the restored cluster, and stop this one",
				ErrSuperseded, b.cfg.Generation, m.generation)
		}
	}
	return slices.Contains(markers, marker{generation: b.cfg.Generation}), err
}

// FreeGeneration returns the generation for a restore: the one that it has begun with
// under token, unless another restore has come since, and otherwise one above all others.
func (b *Bucket) FreeGeneration(ctx context.Context, begun int32, token string) (int32, error) {
	markers, err := b.markers(ctx)
	if err != nil {
		return 0, err
	}
	var last int32
	lost := begun == 0
	for _, m := range markers {
		last = max(last, m.generation)
		lost = lost || m.generation > begun || m.generation == begun && m.token != "" && m.token != token
	}
	if !lost {
		return begun, nil
	}
	// A later format may say more about whose the bucket is.
	return max(last, last+1), b.checkVersion(ctx, fmt.Sprintf("%sgeneration/%d", b.root, last), generationVersion)
}

// Take writes the generation's object, which stops the earlier ones, and makes sure that
// the generation is token's alone.
//
// The store has no conditional writes. But each restore lists after it has written its
// token, so of two at least one sees the other's, and gives up.
func (b *Bucket) Take(ctx context.Context, token string) error {
	markers, err := b.markers(ctx)
	for _, own := range []marker{{b.cfg.Generation, ""}, {b.cfg.Generation, token}} {
		if err == nil && !slices.Contains(markers, own) {
			err = b.mark(ctx, own.token)
		}
	}
	if err != nil {
		return err
	}
	if free, err := b.FreeGeneration(ctx, b.cfg.Generation, token); err != nil || free == b.cfg.Generation {
		return err
	}
	return ErrContested
}

// Confirm returns ErrContested if a later generation has begun.
func (b *Bucket) Confirm(ctx context.Context) error {
	_, err := b.owned(ctx)
	if errors.Is(err, ErrSuperseded) {
		return ErrContested
	}
	return err
}

// Inherit stores a copy of m, without what lies below start, as a partition's first manifest
// of this generation. It outranks whatever an earlier generation has yet to write.
//
// Its sequence is 1, so that no copy by an earlier attempt looks like a later commit. It
// carries known, which is m's frontier or empty, and so spares every new replica a download.
func (b *Bucket) Inherit(ctx context.Context, dir string, m *manifest.Manifest, known manifest.Frontier, start int64, epoch int32) (*manifest.Manifest, error) {
	unnumbered := *m
	unnumbered.Name, unnumbered.Sequence = "", 0
	edit := unnumbered.Edit(epoch)
	if start > m.Start {
		switch err := edit.Trim(start, b.Pages(ctx, dir)); {
		case Lost(err): // The pointer's log start still holds, and a leader trims when it can.
			edit = unnumbered.Edit(epoch)
		case err != nil:
			return nil, err
		case len(edit.Next.Entries) == 0:
			if edit.Next.Frontier, err = b.Frontier(ctx, dir, m); err != nil && !Lost(err) {
				return nil, err
			}
		}
	}
	if len(edit.Next.Entries) > 0 {
		edit.Next.Frontier = known
	}
	return edit.Next, b.put(ctx, dir+edit.Next.Name, edit.Next.Encode(), store.Vital)
}

// sequenceOf returns what a manifest shows of this generation's commits. One of an earlier
// generation shows nothing: that cluster may commit a few more before it sees that it is over.
func (b *Bucket) sequenceOf(o manifest.Origin) int64 {
	if o.Epoch>>epochBits < b.cfg.Generation {
		return 0
	}
	return o.Sequence
}
