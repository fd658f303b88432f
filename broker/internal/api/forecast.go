// Firn's private forecast request, version 0.

package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/forecast"
	"github.com/firn/firn/protocol"
)

// forecastBytes is about what a partition takes in the answer.
const forecastBytes = 2 << 10

var forecastAPI = protocol.API{
	Key:      forecast.Key,
	Max:      forecast.MaxVersion,
	MaxFrame: 128 << 10,
	New:      func() kmsg.Request { return new(forecast.Request) },
}

// forecast refuses the changes that IncrementalAlterConfigs would, in the same words.
func (c *call) forecast(ctx context.Context, req *forecast.Request, resp *forecast.Response) {
	// The report has the topic's offsets and its settings. It changes nothing.
	topic := acl.Topic(req.Topic)
	if c.denies(acl.Describe, topic, &resp.ErrorCode) || c.denies(acl.DescribeConfigs, topic, &resp.ErrorCode) {
		resp.ErrorMessage = new("a forecast needs the operations Describe and DescribeConfigs on the topic")
		return
	}
	im := c.recentImage(ctx)
	t, err := findLegalTopic(im, req.Topic)
	if err != nil {
		resp.ErrorCode, resp.ErrorMessage = c.explain(err)
		return
	}
	source := forecast.Source{Settings: c.settings.At(im), Replicas: c.replicas, EtcdTrouble: c.cluster.Trouble()}
	next := t.Config
	if len(req.Changes) > 0 {
		change := func(old map[string]string) (map[string]string, error) {
			return source.Settings.AlterTopic(old, req.Changes)
		}
		next, err = c.safeFor(t, source.Settings, change)(t.Config)
	}
	if resp.ErrorCode, resp.ErrorMessage = c.explain(err); err == nil && c.hold(forecastBytes*len(t.Partitions)) {
		resp.Report = source.Report(ctx, t, next)
	}
}
