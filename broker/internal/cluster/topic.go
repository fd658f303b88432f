package cluster

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/meta"
)

// CreateTopic adds a topic whose partition i lies on replicas[i]. Like the other
// changes to topics, it returns the first revision known to show the result.
func (c *Cluster) CreateTopic(ctx context.Context, name string, replicas [][]int32, config map[string]string) (meta.TopicID, int64, error) {
	id := meta.NewTopicID()
	revision, err := c.update(ctx, func(im *meta.Image, _ bool) (meta.Change, error) {
		if im.TopicByID(id) != nil || im.Deleted(id) {
			return meta.Change{}, nil
		}
		return im.CreateTopic(id, name, replicas, config)
	})
	if err != nil {
		return meta.TopicID{}, 0, err
	}
	return id, revision, nil
}

// DeleteTopic replaces a topic with a tombstone.
func (c *Cluster) DeleteTopic(ctx context.Context, id meta.TopicID) (int64, error) {
	return c.update(ctx, func(im *meta.Image, resent bool) (meta.Change, error) {
		switch t := im.TopicByID(id); {
		case t != nil:
			return t.Delete(), nil
		case resent:
			return meta.Change{}, nil
		}
		return meta.Change{}, unknownTopic(id)
	})
}

// AddPartitions appends a partition for each replica list, provided that the
// topic still has the number that they were placed for.
func (c *Cluster) AddPartitions(ctx context.Context, id meta.TopicID, have int, replicas [][]int32) (int64, error) {
	return c.update(ctx, func(im *meta.Image, resent bool) (meta.Change, error) {
		switch t := im.TopicByID(id); {
		case t == nil:
			return meta.Change{}, unknownTopic(id)
		case len(t.Partitions) == have:
			return im.AddPartitions(t, replicas)
		case resent && len(t.Partitions) >= have+len(replicas):
			return meta.Change{}, nil
		default:
			return meta.Change{}, meta.Refuse(kerr.InvalidPartitions, "another request has given the topic %d partitions", len(t.Partitions))
		}
	})
}

// AlterTopicConfig replaces a topic's settings with what alter makes of a copy
// of them. It calls alter again whenever it finds that they were out of date.
func (c *Cluster) AlterTopicConfig(ctx context.Context, id meta.TopicID, alter func(old map[string]string) (map[string]string, error)) (int64, error) {
	return c.update(ctx, func(im *meta.Image, _ bool) (meta.Change, error) {
		t := im.TopicByID(id)
		if t == nil {
			return meta.Change{}, unknownTopic(id)
		}
		config, changed, err := altered(t.Config, alter)
		if !changed {
			return meta.Change{}, err
		}
		return t.Configure(config)
	})
}

func unknownTopic(id meta.TopicID) error {
	return meta.Refuse(kerr.UnknownTopicOrPartition, "no topic has the id %s", id)
}
