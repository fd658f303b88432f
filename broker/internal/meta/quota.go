package meta

import (
	"cmp"
	"errors"
	"iter"
	"maps"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
)

// QuotaName is the user or the client id of an entity. The zero value says that
// the entity has none.
type QuotaName struct {
	Name    string `json:"name,omitempty"`
	Default bool   `json:"default,omitempty"` // it stands for each one that has no quota of its own; Name is then empty
}

// Entity is whom a quota is for: a user, a client id, or a user's client id.
type Entity struct{ User, ClientID QuotaName }

// Quota is an entity's limits, by Kafka's keys for them, such as producer_byte_rate.
type Quota map[string]float64

type quotaValue struct {
	Limits Quota `json:"limits"`
}

// defaultSegment is no name's, as escape leaves no asterisk.
const defaultSegment = "*"

func (n QuotaName) segment() string {
	if n.Default {
		return defaultSegment
	}
	return escape(n.Name)
}

func parseQuotaName(segment string) (QuotaName, error) {
	if segment == defaultSegment {
		return QuotaName{Default: true}, nil
	}
	name, err := unescape(segment)
	return QuotaName{Name: name}, err
}

func (n QuotaName) compare(other QuotaName) int {
	switch {
	case n.Name != other.Name || n.Default == other.Default:
		return strings.Compare(n.Name, other.Name)
	case n.Default:
		return 1
	}
	return -1
}

// Check refuses, with Kafka's error, an entity that cannot have a quota.
func (e Entity) Check() error {
	if e == (Entity{}) {
		return Refuse(kerr.InvalidRequest, "a quota is for a user, a client id or both: name one")
	}
	return checkText(kerr.InvalidRequest, "a quota's user and client id", e.User.Name, e.ClientID.Name)
}

func (e Entity) compare(other Entity) int {
	return cmp.Or(e.User.compare(other.User), e.ClientID.compare(other.ClientID))
}

func (e Entity) key() string { return quotasDir + "/" + e.User.segment() + "/" + e.ClientID.segment() }

func parseEntity(path string) (Entity, error) {
	first, second, found := strings.Cut(path, "/")
	if !found {
		return Entity{}, errors.New("a quota's key has a user and a client id")
	}
	user, badUser := parseQuotaName(first)
	client, badClient := parseQuotaName(second)
	return Entity{User: user, ClientID: client}, errors.Join(badUser, badClient)
}

// Quotas is all the client quotas of a cluster.
type Quotas struct{ set[Entity, quotaValue] }

// Quotas is never nil, and keeps its address from image to image until a quota changes.
func (im *Image) Quotas() *Quotas { return im.quotas }

// Of returns the limits that were set for just this entity, or nil.
func (s *Quotas) Of(e Entity) Quota {
	v, _ := s.entries.get(e)
	return v.Limits
}

// All yields the entities that have limits, in order of user and then of client id.
func (s *Quotas) All() iter.Seq2[Entity, Quota] {
	return func(yield func(Entity, Quota) bool) {
		s.entries.walk(func(e Entity, v quotaValue) bool { return yield(e, v.Limits) })
	}
}

// QuotaChange sets and removes some of an entity's limits, and leaves the others.
type QuotaChange struct {
	Entity Entity
	Set    Quota
	Remove []string
}

// AlterQuotas makes at most SetBatch changes, to entities that are distinct and checked.
func (im *Image) AlterQuotas(changes []QuotaChange) (Change, error) {
	c := im.quotas.edit()
	for _, change := range changes {
		old, limits := im.quotas.Of(change.Entity), Quota{}
		maps.Copy(limits, old)
		maps.Copy(limits, change.Set)
		for _, key := range change.Remove {
			delete(limits, key)
		}
		switch {
		case len(limits) == 0:
			c.remove(change.Entity)
		case !maps.Equal(limits, old):
			c.put(change.Entity, quotaValue{Limits: limits})
		}
	}
	return c.finish(quotasDir, "entities with quotas")
}
