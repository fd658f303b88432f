package fetch

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/meta"
)

// clearance is all that decides which partitions a request may read.
type clearance struct {
	client acl.Client
	// replica is set if the request gives a replica's id. It then needs ClusterAction, and
	// nothing else, even in a version that is served as a consumer's.
	replica bool
	rules   *meta.ACLs // nil if the client may do anything
}

func clearanceOf(client acl.Client, req *kmsg.FetchRequest) clearance {
	id := req.ReplicaID
	if req.Version >= firstVersionWithProcess {
		id = req.ReplicaState.ID
	}
	return clearance{client: client, replica: id >= 0, rules: client.Rules()}
}

// Replicates reports whether req is a follower's, from a client that may be one.
func Replicates(client acl.Client, req *kmsg.FetchRequest) bool {
	return readerOf(req).Follows() && client.May(acl.ClusterAction, acl.Cluster)
}

// clear puts the session under c. An entry is authorized when it attaches, so it is only
// when something has changed that the attached ones are looked at again. Those that are
// no longer allowed become due, and so tell the client even if their partition is idle.
func (s *session) clear(c clearance) {
	if c == s.clearance {
		return
	}
	s.clearance, s.cleared = c, nil
	for _, e := range s.entries {
		if e.partition != nil && s.authorize(e) != nil {
			e.detach()
			e.Wake()
		}
	}
}

// review takes up a change of the ACLs in the middle of a request. The client says how
// long that lasts.
func (s *session) review() {
	c := s.clearance
	c.rules = c.client.Rules()
	s.clear(c)
}

// authorize returns Kafka's error unless e may be read.
func (s *session) authorize(e *entry) error {
	last := s.cleared
	if s.clearance.rules == nil || last != nil && last.key.name == e.key.name && last.key.id == e.key.id {
		return nil
	}
	err := s.check(e.key)
	if err == nil {
		s.cleared = e
	}
	return err
}

func (s *session) check(k key) error {
	client := s.clearance.client
	switch {
	case s.clearance.replica && client.Check(acl.ClusterAction, acl.Cluster) != nil:
		return kerr.TopicAuthorizationFailed
	case s.clearance.replica:
		return nil
	case !s.byID:
		return client.Check(acl.Read, acl.Topic(k.name))
	}
	im := s.fetcher.image()
	t := im.TopicByID(k.id)
	if t == nil {
		return im.Lacks(kerr.UnknownTopicID)
	}
	return client.Check(acl.Read, acl.Topic(t.Name))
}
