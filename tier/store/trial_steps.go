package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// The actions of an S3 policy that a broker needs.
const (
	actionPut         = "s3:PutObject"
	actionGet         = "s3:GetObject"
	actionDelete      = "s3:DeleteObject"
	actionAbort       = "s3:AbortMultipartUpload"
	actionList        = "s3:ListBucket"
	actionListUploads = "s3:ListBucketMultipartUploads"
)

const (
	stepProbe      = "probe"
	largeName      = "large"
	unfinishedName = "unfinished"

	// samples is how many calls a latency is the median of.
	samples = 5
	// These are about what a broker moves: a manifest, a block, a stretch of read-ahead.
	smallBytes   = 4 << 10
	blockBytes   = 1 << 20
	stretchBytes = 8 << 20
)

type plannedStep struct {
	name string
	run  func(context.Context, *Step) error
}

func (t *trial) plan() []plannedStep {
	if t.transport == nil {
		return []plannedStep{
			{stepProbe, t.probe}, {"put", t.putSmall}, {"large put", t.putLarge}, {"ranged get", t.getBlocks},
			{"parallel get", t.getAll}, {"list", t.list}, {"delete", t.deleteAll},
		}
	}
	return []plannedStep{
		{stepProbe, t.probe}, {"put", t.putSmall}, {"multipart put", t.putLarge}, {"ranged get", t.getBlocks},
		{"parallel get", t.getAll}, {"list", t.list}, {"list uploads", t.findUpload}, {"abort upload", t.abortUpload},
		{"delete", t.deleteAll},
	}
}

// sample makes a call n times, and records its latency.
func (s *Step) sample(n int, call func(i int) error) error {
	took := make([]time.Duration, n)
	for i := range took {
		began := time.Now()
		if err := call(i); err != nil {
			return err
		}
		took[i] = time.Since(began)
	}
	slices.Sort(took)
	s.Latency = took[n/2]
	return nil
}

// transfer makes a call that moves so many bytes, and records its rate.
func (s *Step) transfer(bytes int64, call func() error) error {
	began := time.Now()
	err := call()
	s.BytesPerSecond = float64(bytes) / max(time.Since(began), 1).Seconds()
	return err
}

// probe is what a broker does at its start. It also finds out whether the trial
// could clean up after itself.
func (t *trial) probe(ctx context.Context, step *Step) error {
	d, err := t.driver()
	if err != nil {
		return err
	}
	err = step.sample(1, func(int) error { return t.Probe(ctx) })
	if files, ok := d.(*fileDriver); ok {
		if err == nil {
			t.borrowRoot(files)
		}
		return err
	}
	switch {
	case refusedWith(err, codeNoSuchBucket) && t.createsLater:
		return fmt.Errorf("there is no bucket %q yet, and a check creates none: create it, or start a broker, which will", t.loc.bucket)
	case denied(err):
		_, _, listing := t.listPage(ctx, opProbe, "", "", 1)
		err = cmp.Or(t.needs(actionList, listing), t.needs(actionGet, errors.Unwrap(err))) // without Probe's own advice
	case err != nil:
		return err
	}
	t.service = d.(service)
	// A store checks the permission before it looks for the object or the upload.
	if denied(t.Delete(ctx, []string{t.dir + largeName})) {
		t.undeletable = "nothing was stored, since it could not be deleted"
	}
	if denied(t.Abort(ctx, Upload{Key: t.dir + unfinishedName, ID: rand.Text()})) {
		t.unabortable = "no upload was begun, since it could not be aborted"
	}
	return err
}

func (t *trial) store(ctx context.Context, name string, size int64, class Class) error {
	if t.undeletable != "" {
		return skip(t.undeletable)
	}
	key := t.dir + name
	t.touched = append(t.touched, key)
	if err := t.Put(ctx, key, io.NewSectionReader(t.content, 0, size), class); err != nil {
		return t.needs(actionPut, err)
	}
	t.stored[key] = size
	return nil
}

func (t *trial) putSmall(ctx context.Context, step *Step) error {
	return step.sample(samples, func(i int) error { return t.store(ctx, fmt.Sprint("small-", i), smallBytes, Vital) })
}

func (t *trial) putLarge(ctx context.Context, step *Step) error {
	if t.unabortable != "" {
		return skip(t.unabortable)
	}
	t.begun = true
	return step.transfer(t.size, func() error { return t.store(ctx, largeName, t.size, Bulk) })
}

// largest returns the largest object that was stored.
func (t *trial) largest() (key string, size int64, err error) {
	if len(t.stored) == 0 {
		return "", 0, skip("there is nothing to read")
	}
	key = slices.MaxFunc(slices.Collect(maps.Keys(t.stored)), func(a, b string) int { return cmp.Compare(t.stored[a], t.stored[b]) })
	return key, t.stored[key], nil
}

// verify reads a range, and compares it with what was stored.
func (t *trial) verify(ctx context.Context, key string, offset, length int64) error {
	r, err := t.Get(ctx, key, offset, length)
	if errors.Is(err, ErrNotFound) {
		return misdeed("an object that was just stored is not found")
	}
	if err != nil {
		return t.needs(actionGet, err)
	}
	defer r.Close()
	_, err = io.Copy(io.NewOffsetWriter(t.content, offset), r)
	return err
}

func (t *trial) getBlocks(ctx context.Context, step *Step) error {
	key, size, err := t.largest()
	if err != nil {
		return err
	}
	length, before := min(blockBytes, size/samples), t.counters.getBytes.Load()
	err = step.sample(samples, func(i int) error { return t.verify(ctx, key, size/samples*int64(i), length) })
	if t.counters.getBytes.Load()-before > samples*length {
		t.warnf("the store ignores Range, so each cold read downloads its segment from the start: look for a proxy that drops that header")
	}
	return err
}

func (t *trial) getAll(ctx context.Context, step *Step) error {
	key, size, err := t.largest()
	if err != nil {
		return err
	}
	return step.transfer(size, func() error {
		gets, ctx := errgroup.WithContext(ctx)
		gets.SetLimit(parallelParts)
		for offset := int64(0); offset < size; offset += stretchBytes {
			gets.Go(func() error { return t.verify(ctx, key, offset, min(stretchBytes, size-offset)) })
		}
		return gets.Wait()
	})
}

func (t *trial) list(ctx context.Context, step *Step) error {
	return step.sample(samples, func(int) error {
		listed := map[string]int64{}
		for object, err := range t.List(ctx, t.dir) {
			if err != nil {
				return t.needs(actionList, err)
			}
			listed[object.Key] = object.Size
		}
		for key, size := range t.stored {
			if listed[key] != size {
				return misdeed("an object that was just stored is not listed with its size")
			}
		}
		return nil
	})
}

// findUpload leaves an upload unfinished, as a broker does that is killed, and looks for it.
func (t *trial) findUpload(ctx context.Context, step *Step) error {
	if key := t.dir + unfinishedName; t.unabortable == "" {
		t.begun = true
		err := t.ask(ctx, func(ctx context.Context) (err error) {
			t.upload.ID, err = t.service.begin(ctx, t.loc.prefix+key)
			return err
		})
		if t.upload.Key = key; err != nil && !denied(err) { // The puts have named that permission.
			return err
		}
	}
	return step.sample(1, func(int) error {
		uploads, err := t.Unfinished(ctx, t.dir)
		if err == nil && t.upload.ID != "" && !slices.ContainsFunc(uploads, func(u Upload) bool { return u.Key == t.upload.Key }) {
			t.warnf("the store does not list an unfinished upload, so one that a killed broker leaves holds its space: have the store expire those")
		}
		return t.needs(actionListUploads, err)
	})
}

func (t *trial) abortUpload(ctx context.Context, step *Step) error {
	upload := t.upload
	switch {
	case t.unabortable != "":
		upload = Upload{Key: t.dir + unfinishedName, ID: rand.Text()}
	case upload.ID == "":
		return skip("there is nothing to abort")
	}
	err := step.sample(1, func(int) error { return t.needs(actionAbort, t.Abort(ctx, upload)) })
	if err == nil {
		t.upload = Upload{}
	}
	return err
}

func (t *trial) deleteAll(ctx context.Context, step *Step) error {
	key := t.dir + largeName
	if len(t.touched) > 0 {
		key = t.touched[0]
	}
	err := step.sample(1, func(int) error { return t.Delete(ctx, slices.Compact(append([]string{key}, t.touched...))) })
	if err != nil {
		return t.needs(actionDelete, err)
	}
	t.touched = nil
	switch err := t.peek(ctx, key); {
	case err == nil:
		return misdeed("an object that was just deleted can still be read")
	case errors.Is(err, ErrNotFound), denied(err): // see resolveDenial
		return nil
	default:
		return err
	}
}
