package cluster

import (
	"context"
	"maps"
	"slices"

	"github.com/firn/firn/broker/internal/meta"
)

// AlterBrokerConfig is AlterTopicConfig for the live settings of broker id, or
// of all brokers if that is meta.NoBroker.
func (c *Cluster) AlterBrokerConfig(ctx context.Context, id int32, alter func(old map[string]string) (map[string]string, error)) (int64, error) {
	return c.update(ctx, func(im *meta.Image, _ bool) (meta.Change, error) {
		config, changed, err := altered(im.BrokerConfig(id), alter)
		if !changed {
			return meta.Change{}, err
		}
		return im.ConfigureBroker(id, config)
	})
}

// AlterGroupConfig is AlterTopicConfig for a group's settings.
func (c *Cluster) AlterGroupConfig(ctx context.Context, id string, alter func(old map[string]string) (map[string]string, error)) (int64, error) {
	return c.update(ctx, func(im *meta.Image, _ bool) (meta.Change, error) {
		config, changed, err := altered(im.GroupConfig(id), alter)
		if !changed {
			return meta.Change{}, err
		}
		return im.ConfigureGroup(id, config)
	})
}

// altered returns what alter makes of a copy of config, and whether that differs.
func altered(config map[string]string, alter func(map[string]string) (map[string]string, error)) (map[string]string, bool, error) {
	old := map[string]string{}
	maps.Copy(old, config)
	next, err := alter(old)
	return next, err == nil && !maps.Equal(next, config), err
}

// Unregister forgets a broker that is down and holds no replica.
func (c *Cluster) Unregister(ctx context.Context, id int32) (int64, error) {
	return c.update(ctx, func(im *meta.Image, resent bool) (meta.Change, error) {
		if resent && im.Broker(id) == nil && !slices.Contains(im.Awaited(), id) {
			return meta.Change{}, nil
		}
		return im.Unregister(id)
	})
}
