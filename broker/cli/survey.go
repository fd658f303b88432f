package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/firn/firn/broker/internal/status"
)

// survey is a [status.Survey] with at least one report.
type survey struct{ status.Survey }

type partitionID struct {
	topic string
	index int32
}

func idOf(p status.Placement) partitionID { return partitionID{p.Topic, p.Index} }

func (id partitionID) String() string { return id.topic + "-" + decimal(id.index) }

// survey asks all brokers at once about the named topics, or else about all. It
// fails only if none answers.
func (c *client) survey(ctx context.Context, topics []string) (*survey, error) {
	listed, err := c.admin.BrokerMetadata(ctx)
	if err != nil {
		return nil, err
	}
	ask := func(id int32) (report status.Report, err error) {
		err = c.promptly(ctx, func(ctx context.Context) error {
			report, err = c.report(ctx, id, topics)
			return err
		})
		return report, err
	}
	s := new(survey)
	s.Ask(listed.Brokers.NodeIDs(), ask)
	if errors.Is(ctx.Err(), context.Canceled) {
		return nil, ctx.Err()
	}
	if len(s.Reports) == 0 {
		return nil, cmp.Or(s.silence(), errors.New("the broker knows of no live broker, not even itself; see its log"))
	}
	s.Complete(listed.Brokers.NodeIDs(), ask)
	return s, nil
}

func (c *client) report(ctx context.Context, id int32, topics []string) (status.Report, error) {
	broker := c.kafka.Broker(int(id))
	// A broker refuses this request from a client that does not name its software.
	ask := kmsg.NewPtrApiVersionsRequest()
	ask.ClientSoftwareName, ask.ClientSoftwareVersion = "firn", "unknown"
	versions, err := ask.RequestWith(ctx, broker)
	if err == nil {
		err = kerr.ErrorForCode(versions.ErrorCode)
	}
	if err != nil {
		return status.Report{}, err
	}
	if !kversion.FromApiVersionsResponse(versions).HasKey(status.Key) {
		return status.Report{}, errors.New("it is not a Firn broker")
	}
	answer, err := broker.RetriableRequest(ctx, &status.Request{Topics: topics})
	if err != nil {
		return status.Report{}, err
	}
	return answer.(*status.Response).From(id)
}

// silence is an error for the brokers that did not answer, if there are any.
func (s *survey) silence() error {
	var failures []error
	for _, id := range slices.Sorted(maps.Keys(s.Silent)) {
		failures = append(failures, fmt.Errorf("no status from broker %d: %w", id, s.Silent[id]))
	}
	return errors.Join(failures...)
}

// checkRegistered refuses an id that is no broker's.
func (s *survey) checkRegistered(id int32) error {
	if all := s.BrokerIDs(func(status.Broker) bool { return true }); !slices.Contains(all, id) {
		return fmt.Errorf("there is no broker %d; the cluster has %s", id, brokersNamed(all))
	}
	return nil
}

// absent returns the brokers that cannot be counted on: down, stopping or silent.
func (s *survey) absent() []int32 {
	return s.BrokerIDs(func(b status.Broker) bool { return !b.Live || b.Stopping || s.Silent[b.ID] != nil })
}

// leader is a partition as the broker that leads it reports it.
type leader struct {
	status.Partition
	report *status.Report
	// ends are where the other replicas say that their logs end. The leader hears
	// of that only with their next fetch, which a throttle holds back.
	ends map[int32]int64
}

func (s *survey) leaders() map[partitionID]leader {
	leaders := make(map[partitionID]leader)
	for id, l := range s.Leaders() {
		leaders[partitionID{id.Topic, id.Index}] = leader{*l.Partition, l.Report, map[int32]int64{}}
	}
	for _, r := range s.Reports {
		for _, p := range r.Partitions {
			if l, ok := leaders[partitionID{p.Topic, p.Index}]; ok && !p.Leader {
				l.ends[r.Broker] = p.Local.End
			}
		}
	}
	return leaders
}

var (
	those  = status.Those
	moving = status.Placement.Moving
	shares = status.Shares
)
