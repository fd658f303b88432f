package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/firn/firn/broker/internal/status"
)

// survey is what the brokers say of themselves and of the cluster.
type survey struct {
	// Cluster is the latest state that any of them has: one may be cut off from etcd.
	status.Cluster
	reports []status.Report // by broker; at least one
	silent  map[int32]error // the brokers that count as live, and did not answer
}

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
	s := &survey{silent: map[int32]error{}}
	s.ask(ctx, c, listed.Brokers.NodeIDs(), topics)
	if errors.Is(ctx.Err(), context.Canceled) {
		return nil, ctx.Err()
	}
	if len(s.reports) == 0 {
		return nil, cmp.Or(s.silence(), errors.New("the broker knows of no live broker, not even itself; see its log"))
	}
	// The broker that listed them may have been behind.
	s.ask(ctx, c, status.Without(s.brokers(func(b status.Broker) bool { return b.Live }), listed.Brokers.NodeIDs()), topics)
	maps.DeleteFunc(s.silent, func(id int32, _ error) bool { return !s.broker(id).Live })
	return s, nil
}

func (s *survey) ask(ctx context.Context, c *client, ids []int32, topics []string) {
	reports, failures := make([]status.Report, len(ids)), make([]error, len(ids))
	var asking sync.WaitGroup
	for i, id := range ids {
		asking.Go(func() {
			failures[i] = c.promptly(ctx, func(ctx context.Context) (err error) {
				reports[i], err = c.report(ctx, id, topics)
				return err
			})
		})
	}
	asking.Wait()

	for i, report := range reports {
		if failures[i] != nil {
			s.silent[ids[i]] = failures[i]
			continue
		}
		s.reports = append(s.reports, report)
		if report.Cluster.Revision >= s.Revision {
			s.Cluster = report.Cluster
		}
	}
	slices.SortFunc(s.reports, func(a, b status.Report) int { return cmp.Compare(a.Broker, b.Broker) })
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
	response := answer.(*status.Response)
	if response.ErrorCode == 0 && response.Report.Broker != id {
		return status.Report{}, fmt.Errorf("broker %d answers at its address; see advertised.listeners", response.Report.Broker)
	}
	return response.Report, kerr.ErrorForCode(response.ErrorCode)
}

// silence is an error for the brokers that did not answer, if there are any.
func (s *survey) silence() error {
	var failures []error
	for _, id := range slices.Sorted(maps.Keys(s.silent)) {
		failures = append(failures, fmt.Errorf("no status from broker %d: %w", id, s.silent[id]))
	}
	return errors.Join(failures...)
}

// broker returns a broker that is not live if id is not registered.
func (s *survey) broker(id int32) status.Broker {
	if i := slices.IndexFunc(s.Brokers, func(b status.Broker) bool { return b.ID == id }); i >= 0 {
		return s.Brokers[i]
	}
	return status.Broker{ID: id}
}

func (s *survey) brokers(wanted func(status.Broker) bool) (ids []int32) {
	for _, b := range s.Brokers {
		if wanted(b) {
			ids = append(ids, b.ID)
		}
	}
	return ids
}

// checkRegistered refuses an id that is no broker's.
func (s *survey) checkRegistered(id int32) error {
	if all := s.brokers(func(status.Broker) bool { return true }); !slices.Contains(all, id) {
		return fmt.Errorf("there is no broker %d; the cluster has %s", id, brokersNamed(all))
	}
	return nil
}

// absent returns the brokers that cannot be counted on: down, stopping or silent.
func (s *survey) absent() []int32 {
	return s.brokers(func(b status.Broker) bool { return !b.Live || b.Stopping || s.silent[b.ID] != nil })
}

// heldBy returns the partitions that have a replica on any of these brokers.
func (s *survey) heldBy(ids ...int32) []status.Placement {
	return those(s.Partitions, func(p status.Placement) bool { return shares(p.Replicas, ids) })
}

// leader is a partition as the broker that leads it reports it.
type leader struct {
	status.Partition
	report *status.Report
	// ends are where the other replicas say that their logs end. The leader hears
	// of that only with their next fetch, which a throttle holds back.
	ends map[int32]int64
}

// leaders goes by the later epoch where two brokers believe that they lead.
func (s *survey) leaders() map[partitionID]leader {
	leaders := make(map[partitionID]leader)
	for i, r := range s.reports {
		for _, p := range r.Partitions {
			id := partitionID{p.Topic, p.Index}
			if other, ok := leaders[id]; p.Leader && (!ok || p.Epoch > other.Epoch) {
				leaders[id] = leader{p, &s.reports[i], map[int32]int64{}}
			}
		}
	}
	for _, r := range s.reports {
		for _, p := range r.Partitions {
			if l, ok := leaders[partitionID{p.Topic, p.Index}]; ok && !p.Leader {
				l.ends[r.Broker] = p.Local.End
			}
		}
	}
	return leaders
}

func those(partitions []status.Placement, wanted func(status.Placement) bool) []status.Placement {
	return slices.DeleteFunc(slices.Clone(partitions), func(p status.Placement) bool { return !wanted(p) })
}

func moving(p status.Placement) bool { return p.Move != nil }

// shares reports whether two lists have a broker in common.
func shares(a, b []int32) bool {
	return slices.ContainsFunc(a, func(id int32) bool { return slices.Contains(b, id) })
}
