package consumer

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A model is a client that keeps the protocol's rules, at its own pace.
type model struct {
	id, instance      string // id is empty while it is not running
	names             []string
	pattern, assignor string

	epoch    int32
	given    []partition // by the last answer that had an assignment
	owned    []partition // what it reads; it catches up with given when it gets round to it
	reported []partition
	unsure   bool // whether the coordinator knows all that it has to say
	// A member stops reading once the coordinator may have removed it.
	renewed, askedToRevoke time.Time
}

func (m *model) subscribe(random *rand.Rand) {
	m.names, m.pattern = []string{}, pick(random, "", "", "[ab]", ".*")
	for _, name := range topicNames {
		if random.IntN(2) == 0 {
			m.names = append(m.names, name)
		}
	}
	m.assignor, m.unsure = pick(random, "uniform", "range"), true
}

func (m *model) subscribes(topic string) bool {
	return slices.Contains(m.names, topic) || regexp.MustCompile("^(?:"+m.pattern+")$").MatchString(topic)
}

// abandon gives up everything, so that the next heartbeat joins.
func (m *model) abandon() {
	m.epoch, m.given, m.owned, m.unsure, m.askedToRevoke = joinEpoch, nil, nil, true, time.Time{}
}

func (m *model) catchUp() { m.owned = m.given }

func (m *model) checkTime(now time.Time) {
	if now.Sub(m.renewed) >= session || !m.askedToRevoke.IsZero() && now.Sub(m.askedToRevoke) >= rebalanceTimeout {
		m.abandon()
	}
}

// claimed includes what it has been given and is about to read.
func (m *model) claimed() grants {
	claimed := grants{}
	for _, p := range slices.Concat(m.owned, m.given) {
		claimed[p] = 0
	}
	return claimed
}

func (m *model) heartbeat() *request {
	req, claimed := beat(m.id, m.epoch), m.claimed().sorted()
	if m.unsure {
		req = voting(matching(join(m.id, m.names...), m.pattern), m.assignor)
		req.MemberEpoch, req.InstanceID = m.epoch, orNull(m.instance)
	}
	if m.unsure || !slices.Equal(claimed, m.reported) {
		req.Topics, m.reported = ownership{}, claimed
		for topic, indexes := range byTopic(claimed) {
			req.Topics = append(req.Topics, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: topic, Partitions: indexes})
		}
	}
	return req
}

// hear returns an error that a client that keeps the rules should never get.
func (m *model) hear(now time.Time, resp response, err error) error {
	m.unsure = err != nil
	switch {
	case errors.Is(err, kerr.FencedMemberEpoch), errors.Is(err, kerr.UnknownMemberID), errors.Is(err, kerr.UnreleasedInstanceID):
		m.abandon()
	case errors.Is(err, kerr.RequestTimedOut): // the lost answer may have asked
		m.noteRevocation(now)
	case errors.Is(err, kerr.NotCoordinator):
	case err != nil:
		return fmt.Errorf("%s: %w", m.id, err)
	default:
		m.epoch, m.renewed = resp.MemberEpoch, now
		if resp.Assignment != nil {
			m.given = partitionsOf(resp.Assignment)
		}
		if slices.ContainsFunc(m.reported, func(p partition) bool { return !slices.Contains(m.given, p) }) {
			m.noteRevocation(now)
		} else {
			m.askedToRevoke = time.Time{}
		}
	}
	return nil
}

func (m *model) noteRevocation(now time.Time) {
	if m.askedToRevoke.IsZero() {
		m.askedToRevoke = now
	}
}

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }
