package replica

import (
	"context"
	"math"
	"time"

	"github.com/firn/firn/broker/internal/config"
	"github.com/firn/firn/retention"
	"github.com/firn/firn/tier"
)

// Forecast is what would become of a replica under some settings.
type Forecast struct {
	Steps []retention.Step
	tier.Prospect
	Epoch  int32
	InSync bool
}

// Forecast changes nothing. It may read the bucket for as long as ctx lasts.
func (p *Partition) Forecast(ctx context.Context, settings *config.Topic, now time.Time) Forecast {
	r := p.role.Load()
	steps := func(log tier.Prospect) []retention.Step { return settings.Policy.Forecast(log, settings.Log, now) }
	// Only a page in which a deletion would end is worth reading.
	seen := p.log.Prospect(ctx, settings.Log, func(log tier.Prospect) int64 {
		for _, s := range steps(log) {
			if s.Folded {
				return s.Base
			}
		}
		return math.MaxInt64
	})
	return Forecast{Steps: steps(seen), Prospect: seen, Epoch: r.state.Epoch, InSync: r.inSync()}
}
