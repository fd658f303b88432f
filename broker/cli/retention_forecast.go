package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/firn/firn/broker/internal/forecast"
)

// forecast asks every live broker what would become of a topic under some changes. It
// fails only if none gives a forecast.
func (c *client) forecast(ctx context.Context, topic kadm.TopicDetail, supposed changes) (forecast.Topic, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	request := forecast.Request{Topic: topic.Topic}
	for _, key := range slices.Sorted(maps.Keys(supposed)) {
		value := supposed[key]
		if len(key) > math.MaxInt16 || value != nil && len(*value) > math.MaxInt16 {
			return forecast.Topic{}, fmt.Errorf("the name or the value of %.100q is longer than %d bytes", key, math.MaxInt16)
		}
		request.Changes = append(request.Changes, forecast.Change(key, value))
	}
	listed, err := c.admin.BrokerMetadata(ctx)
	if err != nil {
		return forecast.Topic{}, err
	}
	ids := listed.Brokers.NodeIDs()
	reports, failures := make([]forecast.Report, len(ids)), make([]error, len(ids))
	var asking sync.WaitGroup
	for i, id := range ids {
		asking.Go(func() {
			if reports[i], failures[i] = c.forecastBy(ctx, c.kafka.Broker(int(id)), request); failures[i] != nil {
				reports[i] = forecast.Report{Broker: forecast.Broker{ID: id, Error: failures[i].Error()}}
			}
		})
	}
	asking.Wait()
	if !slices.Contains(failures, nil) {
		refused := slices.IndexFunc(failures, func(err error) bool { return errors.Is(err, kerr.InvalidConfig) })
		return forecast.Topic{}, cmp.Or(cmp.Or(failures[max(0, refused):]...), errors.New("the broker knows of no live broker"))
	}
	return forecast.Merge(topic.Topic, len(topic.Partitions), reports), nil
}

// forecastBy takes its own copy of the request, in which the client sets the version.
func (c *client) forecastBy(ctx context.Context, broker *kgo.Broker, request forecast.Request) (forecast.Report, error) {
	err := c.promptly(ctx, func(ctx context.Context) error {
		ask := kmsg.NewPtrApiVersionsRequest()
		ask.ClientSoftwareName, ask.ClientSoftwareVersion = "firn", "unknown"
		versions, err := ask.RequestWith(ctx, broker)
		if err == nil && !kversion.FromApiVersionsResponse(versions).HasKey(forecast.Key) {
			err = errors.New("the broker makes no forecasts, as it is an older Firn, or not Firn")
		}
		return err
	})
	if err != nil {
		return forecast.Report{}, err
	}
	answer, err := broker.RetriableRequest(ctx, &request)
	if err != nil {
		return forecast.Report{}, err
	}
	response := answer.(*forecast.Response)
	return response.Report, brokerSays(response.ErrorCode, response.ErrorMessage)
}
