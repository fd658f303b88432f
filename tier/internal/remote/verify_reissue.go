package remote

import (
	"context"
	"errors"
)

// Reissue commits a copy of the last manifest, which the bucket does not give back.
//
// A check of the bucket fails for just that reason, so this asks less: that the bucket is
// this generation's, and has the index of the manifest's last segment.
func (w *Writer) Reissue(ctx context.Context) error {
	if w.unsettled != nil || !w.proven {
		return errors.New("the last manifest is not known to be this leader's")
	}
	owned, err := w.bucket.owned(ctx)
	if err == nil && !owned {
		err = ErrWrongBucket
	}
	if err == nil {
		_, err = w.bucket.lastFrontier(ctx, w.dir, w.current)
	}
	if err != nil {
		return err
	}
	return w.commit(ctx, w.current.Edit(w.epoch))
}
