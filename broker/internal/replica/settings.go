package replica

import "github.com/firn/firn/broker/internal/config"

// Settings returns the broker's settings as they are in force at Image.
func (m *Manager) Settings() *config.Broker { return m.current.Load().defaults }

// GroupSettings returns those of one group, likewise.
func (m *Manager) GroupSettings(id string) config.ConsumerGroups {
	h := m.current.Load()
	return h.defaults.Group(h.image.GroupConfig(id))
}

// enforce puts in force those live settings that belong to no one topic.
func (m *Manager) enforce(settings *config.Broker) {
	leader, follower := settings.Throttles()
	m.leaderThrottle.setRate(leader)
	m.followerThrottle.setRate(follower)
	m.cfg.Retention.SetCleaner(settings.Retention.Cleaner)
	m.cfg.Engine.SetProducerExpiry(settings.Tier.ProducerExpiry)
	m.cfg.Engine.SetUploadInterval(settings.Tier.UploadInterval)
	m.cfg.Engine.SetRates(settings.Tier.UploadRate, settings.Tier.ColdReadRate)
	m.cfg.Engine.SetBucketScrub(settings.Tier.BucketScrubInterval, settings.Tier.BucketScrubRate)
}
