// CreatePartitions, versions 0 to 3.

package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/controller"
)

func (c *call) createPartitions(ctx context.Context, req *kmsg.CreatePartitionsRequest, resp *kmsg.CreatePartitionsResponse) {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout(req.TimeoutMillis))
	defer cancel()
	for in, repeated := range distinct(req.Topics, func(t kmsg.CreatePartitionsRequestTopic) string { return t.Topic }) {
		err := errRepeatedTopic
		if !repeated {
			err = c.growTopic(ctx, in, req.ValidateOnly)
		}
		out := kmsg.CreatePartitionsResponseTopic{Topic: in.Topic}
		out.ErrorCode, out.ErrorMessage = c.explain(err)
		resp.Topics = append(resp.Topics, out)
	}
}

func (c *call) growTopic(ctx context.Context, in kmsg.CreatePartitionsRequestTopic, validateOnly bool) error {
	im, err := c.imageFor(ctx, acl.Alter, acl.Topic(in.Topic))
	if err != nil {
		return err
	}
	t, err := findTopic(im, in.Topic)
	if err != nil {
		return err
	}
	if internal := c.internal[t.Name]; internal != nil {
		return internal.errFixed()
	}
	var manual [][]int32
	if in.Assignment != nil { // an empty one is a manual assignment of nothing
		manual = make([][]int32, len(in.Assignment))
		for i, a := range in.Assignment {
			manual[i] = a.Replicas
		}
	}
	replicas, err := controller.PlaceGrowth(im, t, in.Count, manual)
	if err != nil {
		return err
	}
	placed, err := c.fit(controller.Growth{Topic: t.Name, First: int32(len(t.Partitions)), Replicas: replicas, Manual: manual != nil})
	if err != nil {
		return err
	}
	defer placed()
	if validateOnly {
		return nil
	}
	revision, err := c.cluster.AddPartitions(ctx, t.ID, len(t.Partitions), replicas)
	if err != nil {
		return err
	}
	c.logger.Info("added partitions", "topic", t.Name, "partitions", in.Count)
	return c.replicas.Await(ctx, revision)
}
