package status

import (
	"fmt"

	"github.com/firn/firn/broker/internal/words"
	"github.com/firn/firn/tier"
)

// Damage is an object that the bucket has lost, or holds wrongly.
type Damage struct {
	Key string `json:"key"`
	// The offsets that the bucket cannot serve lie in [From, To).
	From    int64  `json:"from_offset"`
	To      int64  `json:"to_offset"`
	Message string `json:"message"`
	// Unmended says why it has not been replaced.
	Unmended string `json:"unmended"`
	// Holding is set while it keeps the broker from evicting the partition's segments.
	Holding bool `json:"holds_eviction"`
}

func describeDamage(found []tier.Damage) (damage []Damage) {
	for _, d := range found {
		damage = append(damage, Damage{d.Key, d.From, d.To, d.Err.Error(), d.Unmended.Error(), d.Holding})
	}
	return damage
}

// damage gives each broker a line for what it has found in the bucket and not mended.
func (s *Survey) damage() (lines []string) {
	for _, r := range s.Reports {
		var hurt []Placement
		var first Damage
		objects, holding := 0, ""
		for _, p := range r.Partitions {
			for i, d := range p.Damage {
				if objects++; objects == 1 {
					first = d
				}
				if i == 0 {
					hurt = append(hurt, Placement{Topic: p.Topic, Index: p.Index})
				}
				if d.Holding {
					holding = ", and keeps on its disk what it has of them"
				}
			}
		}
		if objects > 0 {
			lines = append(lines, fmt.Sprintf("broker %d has found %s of %s lost or damaged in the bucket%s; 'firn tier verify --deep' says what that costs. The first: %s; not mended: %s",
				r.Broker, words.Count(objects, "object"), Named(hurt), holding, first.Message, first.Unmended))
		}
	}
	return lines
}
