package consumer

import (
	"math"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/meta"
)

// Validate refuses a heartbeat that no group could take. Heartbeat relies on it.
func (c *Config) Validate(req *kmsg.ConsumerGroupHeartbeatRequest) error {
	if fault := faultOf(req); fault != "" {
		return meta.Refuse(kerr.InvalidRequest, "%s", fault)
	}
	if name := req.ServerAssignor; name != nil && !slices.Contains(c.Assignors, *name) {
		return meta.Refuse(kerr.UnsupportedAssignor, "there is no assignor %.100q; choose from %s", *name, strings.Join(c.Assignors, ", "))
	}
	if req.SubscribedTopicRegex != nil && req.MemberEpoch >= joinEpoch {
		return checkPattern(*req.SubscribedTopicRegex)
	}
	return nil
}

func faultOf(req *kmsg.ConsumerGroupHeartbeatRequest) string {
	joins := req.MemberEpoch == joinEpoch
	switch {
	// In version 0 the coordinator makes the id. From then on the client does.
	case blank(&req.MemberID) && (req.Version > 0 || !joins && req.MemberEpoch != awayEpoch):
		return "the member id is empty"
	case blank(&req.Group):
		return "the group id is empty"
	case blank(req.InstanceID):
		return "the instance id is empty"
	case blank(req.RackID):
		return "the rack id is empty"
	case slices.ContainsFunc([]string{req.Group, req.MemberID, orEmpty(req.InstanceID), orEmpty(req.RackID)}, tooLong),
		slices.ContainsFunc(req.SubscribedTopicNames, tooLong):
		return "an id or a topic's name is longer than 32767 bytes"
	case req.MemberEpoch < awayEpoch:
		return "the member epoch is below -2"
	case req.MemberEpoch == awayEpoch && req.InstanceID == nil:
		return "only a member with an instance id can leave with epoch -2"
	case joins && req.RebalanceTimeoutMillis == -1:
		return "a member must give its rebalance timeout when it joins"
	case joins && (req.Topics == nil || len(req.Topics) > 0):
		return "a member must give an empty list of owned partitions when it joins"
	case joins && req.SubscribedTopicNames == nil && req.SubscribedTopicRegex == nil:
		return "a member must give topic names or a regular expression when it joins"
	}
	return ""
}

// blank reports text that Java would trim to nothing.
func blank(text *string) bool {
	return text != nil && !strings.ContainsFunc(*text, func(r rune) bool { return r > ' ' })
}

// tooLong reports text that Kafka's records cannot hold.
func tooLong(text string) bool { return len(text) > math.MaxInt16 }

func orEmpty(text *string) string {
	if text == nil {
		return ""
	}
	return *text
}

func orNull(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
