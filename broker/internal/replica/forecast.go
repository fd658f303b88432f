package replica

import (
	"context"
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
	steps, seen := settings.Policy.Forecast(ctx, p.log, settings.Log, now)
	return Forecast{Steps: steps, Prospect: seen, Epoch: r.state.Epoch, InSync: r.inSync()}
}
