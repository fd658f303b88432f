package cluster

import (
	"context"

	"github.com/firn/firn/broker/internal/meta"
)

// Report stores what a kept broker's disks hold. It comes before Register, which says that
// the report is whole.
func (w Writer) Report(ctx context.Context, r meta.Report) error {
	for part := range r.Parts() {
		if _, err := w.update(ctx, func(im *meta.Image, _ bool) (meta.Change, error) { return im.Report(r, part) }); err != nil {
			return err
		}
	}
	return nil
}

// Attempt commits those of some independent changes whose conditions hold, and reports
// which they were. It returns an image that shows them, and what made the rest fail.
func (w Writer) Attempt(ctx context.Context, changes []meta.Change) (committed []bool, _ *meta.Image, _ error) {
	batches := make([]meta.Batch, len(changes))
	for i, change := range changes {
		batches[i] = meta.Batch{Change: change, Count: 1}
	}
	outcomes, im, err := w.commitBatches(ctx, batches)
	for _, outcome := range outcomes {
		committed = append(committed, outcome.Committed)
	}
	return committed, im, err
}
