package store

import (
	"context"
	"io"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// partSize is also the largest object that goes in one request.
	partSize      = 16 << 20
	maxParts      = 10_000 // S3's limit
	parallelParts = 8
	// abortTimeout bounds how long a failed Put, and so a shutdown, waits to
	// clean up. What it leaves is for Unfinished to find.
	abortTimeout = 2 * time.Second
)

// putParts stores body as a multipart upload, and aborts one that fails.
func (b *Bucket) putParts(ctx context.Context, s service, key string, body *io.SectionReader, pace Pace) error {
	upload := Upload{Key: b.loc.prefix + key}
	var attempts int
	err := b.request(ctx, opPut, key, func(ctx context.Context, _ driver) (err error) {
		attempts++
		upload.ID, err = s.begin(ctx, upload.Key)
		return err
	})
	if err != nil {
		return err
	}
	if attempts > 1 {
		b.abortTwins(ctx, key, upload.ID)
	}
	etags, err := b.sendParts(ctx, s, key, upload, body, pace)
	if err == nil {
		err = b.completeParts(ctx, s, key, upload, etags)
	}
	if err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abortTimeout)
		defer cancel()
		if b.Abort(ctx, Upload{Key: key, ID: upload.ID}) != nil {
			b.abandoned.add(upload.Key)
		}
	}
	return err
}

// abortTwins aborts the uploads that attempts began whose answers were lost.
// What it fails to is for Unfinished to find.
func (b *Bucket) abortTwins(ctx context.Context, key, id string) {
	full := b.loc.prefix + key
	b.abandoned.add(full)
	twins, _ := b.listUploads(ctx, key, full)
	for _, twin := range twins {
		if twin.Key == full && twin.ID != id {
			_ = b.Abort(ctx, Upload{Key: key, ID: twin.ID})
		}
	}
}

func (b *Bucket) sendParts(ctx context.Context, s service, key string, upload Upload, body *io.SectionReader, pace Pace) ([]string, error) {
	total := body.Size()
	size := max(b.partSize, (total+maxParts-1)/maxParts)
	etags := make([]string, (total+size-1)/size)
	parts, ctx := errgroup.WithContext(ctx)
	parts.SetLimit(parallelParts)
	for i := range etags {
		start := int64(i) * size
		part := io.NewSectionReader(body, start, min(size, total-start))
		parts.Go(func() error {
			if err := pace(ctx, part.Size()); err != nil {
				return err
			}
			return b.send(ctx, key, part, func(ctx context.Context, p payload) (err error) {
				etags[i], err = s.putPart(ctx, upload, i+1, p)
				return err
			})
		})
	}
	return etags, parts.Wait()
}

func (b *Bucket) completeParts(ctx context.Context, s service, key string, upload Upload, etags []string) error {
	err := b.request(ctx, opPut, key, func(ctx context.Context, _ driver) error {
		return s.complete(ctx, upload, etags)
	})
	if refusedWith(err, codeNoSuchUpload) {
		// An earlier attempt may have succeeded and lost its answer. No key is
		// used twice, so an object there is this one.
		if found, _ := b.exists(ctx, key); found {
			return nil
		}
	}
	return err
}
