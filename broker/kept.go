package broker

import (
	"context"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/replica"
	"github.com/firn/firn/broker/internal/words"
)

// reportDisks tells a restore that awaits this broker what its disks hold. A start that ends
// before the registration is awaited still, and the next one reports afresh.
func (s *startup) reportDisks(ctx context.Context, im *meta.Image) error {
	report, err := replica.TakeStock(ctx, s.engine, s.settings, im)
	if err == nil {
		err = s.cluster.Report(ctx, report)
	}
	if err == nil {
		s.logger.Info("a restore keeps this broker's disks; no partition has a leader before the start of "+words.Brokers(im.Awaited()),
			"generation", im.Cluster.Generation, "partitions", len(report.Copies))
	}
	return err
}
