package cli

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

// The protocols of groups, as a client's group.protocol names them.
const (
	classicProtocol  = "classic"
	consumerProtocol = "consumer"
)

// groupsPerRequest keeps a request about many groups within a broker's limits.
const groupsPerRequest = 500

// A groupReport is a group of either protocol.
type groupReport struct {
	id, state   string
	protocol    string
	purpose     string // the protocol type of a classic group that does not consume, such as "connect"
	assignor    string
	coordinator int32
	members     []groupMember
	committed   map[partitionID]int64
}

type groupMember struct {
	id, client, host string
	instance         *string
	assigned         kadm.TopicsSet
}

// group returns nil for one that does not exist.
func (c *client) group(ctx context.Context, id string) (*groupReport, error) {
	groups, err := c.groups(ctx, []string{id})
	return groups[id], err
}

// groups describes those of the named groups that exist.
func (c *client) groups(ctx context.Context, ids []string) (map[string]*groupReport, error) {
	groups := map[string]*groupReport{}
	for ids := range slices.Chunk(ids, groupsPerRequest) {
		err := c.coordinated(ctx, func() error {
			found := map[string]*groupReport{}
			others, err := c.describeConsumerGroups(ctx, ids, found)
			if err == nil && len(others) > 0 {
				err = c.describeClassicGroups(ctx, others, found)
			}
			if err == nil && len(found) > 0 {
				err = c.fetchCommitted(ctx, found)
			}
			if err == nil {
				maps.Copy(groups, found)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return groups, nil
}

// describeConsumerGroups returns the ids that name no group of that protocol.
func (c *client) describeConsumerGroups(ctx context.Context, ids []string, found map[string]*groupReport) (others []string, err error) {
	described, err := c.admin.DescribeConsumerGroups(ctx, ids...)
	if err != nil {
		return nil, err
	}
	for id, d := range described {
		// The second is the answer of a broker that has the protocol turned off.
		if errors.Is(d.Err, kerr.GroupIDNotFound) || errors.Is(d.Err, kerr.UnsupportedVersion) {
			others = append(others, id)
			continue
		}
		if d.Err != nil {
			return nil, d.Err
		}
		g := &groupReport{id: id, state: d.State, protocol: consumerProtocol, assignor: d.AssignorName, coordinator: d.Coordinator.NodeID}
		for _, m := range d.Members {
			g.members = append(g.members, groupMember{m.MemberID, m.ClientID, m.ClientHost, m.InstanceID, m.Assignment})
		}
		found[id] = g
	}
	return others, nil
}

func (c *client) describeClassicGroups(ctx context.Context, ids []string, found map[string]*groupReport) error {
	described, err := c.admin.DescribeGroups(ctx, ids...)
	if err != nil {
		return err
	}
	for id, d := range described {
		if errors.Is(d.Err, kerr.GroupIDNotFound) || d.Err == nil && d.State == "Dead" {
			continue
		}
		if d.Err != nil {
			return d.Err
		}
		g := &groupReport{id: id, state: d.State, protocol: classicProtocol, assignor: d.Protocol, coordinator: d.Coordinator.NodeID}
		if d.ProtocolType != "consumer" {
			g.purpose = d.ProtocolType
		}
		for _, m := range d.Members {
			var assigned kadm.TopicsSet
			if assignment, ok := m.Assigned.AsConsumer(); ok {
				for _, t := range assignment.Topics {
					assigned.Add(t.Topic, t.Partitions...)
				}
			}
			g.members = append(g.members, groupMember{m.MemberID, m.ClientID, m.ClientHost, m.InstanceID, assigned})
		}
		found[id] = g
	}
	return nil
}

func (c *client) fetchCommitted(ctx context.Context, groups map[string]*groupReport) error {
	fetched := c.admin.FetchManyOffsets(ctx, slices.Collect(maps.Keys(groups))...)
	for id, g := range groups {
		if err := cmp.Or(fetched[id].Err, fetched[id].Fetched.Error()); err != nil {
			return err
		}
		g.committed = map[partitionID]int64{}
		fetched[id].Fetched.Each(func(o kadm.OffsetResponse) {
			if o.At >= 0 {
				g.committed[partitionID{o.Topic, o.Partition}] = o.At
			}
		})
	}
	return nil
}

// owners returns the member that each assigned partition belongs to.
func (g *groupReport) owners() map[partitionID]string {
	owners := map[partitionID]string{}
	for _, m := range g.members {
		m.assigned.Each(func(topic string, index int32) { owners[partitionID{topic, index}] = m.id })
	}
	return owners
}

// partitions returns, in order, those that are assigned or have a committed offset.
func (g *groupReport) partitions() []partitionID {
	all := slices.AppendSeq(slices.Collect(maps.Keys(g.committed)), maps.Keys(g.owners()))
	slices.SortFunc(all, func(a, b partitionID) int {
		return cmp.Or(strings.Compare(a.topic, b.topic), cmp.Compare(a.index, b.index))
	})
	return slices.Compact(all)
}

func (g *groupReport) topics() (names []string) {
	for _, p := range g.partitions() {
		names = append(names, p.topic)
	}
	return slices.Compact(names)
}

// highWatermarks holds those that a leader has told.
type highWatermarks map[partitionID]int64

// highWatermarks asks for those of the groups' topics. Asking after the commits were
// fetched keeps a moving group from seeming to be past the end.
func (c *client) highWatermarks(ctx context.Context, groups ...*groupReport) (highWatermarks, error) {
	var topics []string
	for _, g := range groups {
		topics = append(topics, g.topics()...)
	}
	ends := highWatermarks{}
	if len(topics) > 0 {
		// A leader that fails, or is silent, only leaves its partitions' lag unknown.
		ask, cancel := context.WithTimeout(ctx, min(c.timeout/2, contactTimeout))
		defer cancel()
		listed, _ := c.admin.ListEndOffsets(ask, slices.Compact(slices.Sorted(slices.Values(topics)))...)
		listed.Each(func(o kadm.ListedOffset) {
			if o.Err == nil {
				ends[partitionID{o.Topic, o.Partition}] = o.Offset
			}
		})
	}
	return ends, ctx.Err()
}

// lag is the sum over those of the partitions that have a committed offset: "-" if none
// has, and "?" if the end of one is unknown.
func (g *groupReport) lag(ends highWatermarks, partitions ...partitionID) string {
	text := "-"
	var sum int64
	for _, p := range partitions {
		if offset, committed := g.committed[p]; committed {
			end, known := ends[p]
			if !known {
				return "?"
			}
			sum += max(0, end-offset)
			text = decimal(sum)
		}
	}
	return text
}
