package quota

import (
	"hash/maphash"

	"github.com/firn/firn/broker/internal/meta"
)

// match is how one half of an entity picks its clients.
type match int

const (
	absent   match = iota // all of them, and they share one account
	named                 // the one of that name
	fallback              // each, with an account of its own: Kafka's <default>
)

// levels is Kafka's order of precedence. It is gone through for each Kind by itself.
var levels = [...]struct{ user, id match }{
	{named, named}, {named, fallback}, {named, absent},
	{fallback, named}, {fallback, fallback}, {fallback, absent},
	{absent, named}, {absent, fallback},
}

// of returns the half of an entity that matches name in this way. An empty name has only the default.
func (m match) of(name string) (n meta.QuotaName, ok bool) {
	if m == named {
		return meta.QuotaName{Name: name}, name != ""
	}
	return meta.QuotaName{Default: m == fallback}, true
}

// rules are the quotas of one image. They never change.
type rules struct {
	source *meta.Quotas
	rates  [kinds]map[meta.Entity]float64 // nil for a Kind that nobody has
}

func newRules(source *meta.Quotas) *rules {
	r := &rules{source: source}
	for entity, limits := range source.All() {
		for k := range kinds {
			if rate := limits[k.Key()]; rate > 0 {
				if r.rates[k] == nil {
					r.rates[k] = map[meta.Entity]float64{}
				}
				r.rates[k][entity] = rate
			}
		}
	}
	return r
}

// limit is the quota that binds a client.
type limit struct {
	rate   float64 // bytes a second
	holder holder
}

// find returns c's quota of a kind, if it has one.
func (r *rules) find(k Kind, c Client) (limit, bool) {
	if r == nil || r.rates[k] == nil {
		return limit{}, false
	}
	for _, level := range levels {
		user, hasUser := level.user.of(c.User)
		id, hasID := level.id.of(c.ID)
		if rate, ok := r.rates[k][meta.Entity{User: user, ClientID: id}]; ok && hasUser && hasID {
			return limit{rate, holderOf(c, level.user != absent, level.id != absent)}, true
		}
	}
	return limit{}, false
}

// holder stands for those who share an account. It is a hash, as a client id may have 32 KiB.
type holder uint64

// seed keeps a client from choosing an id that falls on another's account.
var seed = maphash.MakeSeed()

func holderOf(c Client, byUser, byID bool) holder {
	var key struct{ user, id uint64 }
	if byUser {
		key.user = maphash.String(seed, c.User) | 1
	}
	if byID {
		key.id = maphash.String(seed, c.ID) | 1
	}
	return holder(maphash.Comparable(seed, key))
}
