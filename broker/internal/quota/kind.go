package quota

import (
	"math"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/meta"
)

// Kind is what a quota limits. Each is in bytes a second, on each broker.
type Kind int

// The kinds of quota.
const (
	Produce  Kind = iota // produce requests
	Fetch                // fetch responses
	ColdRead             // what is downloaded from the bucket for a client's fetches
	kinds
)

var keys = [kinds]string{Produce: "producer_byte_rate", Fetch: "consumer_byte_rate", ColdRead: "remote_fetch_byte_rate"}

// lacking holds Kafka's other keys. Storing one would promise a limit that nothing enforces.
var lacking = []string{"request_percentage", "controller_mutation_rate", "connection_creation_rate"}

// Key returns the name under which a quota of this kind is set.
func (k Kind) Key() string { return keys[k] }

// Keys returns the key of each Kind, in order.
func Keys() []string { return slices.Clone(keys[:]) }

// Check returns an INVALID_REQUEST unless key is a quota that Firn enforces, and value a rate for it.
// Removing a key needs no check.
func Check(key string, value float64) error {
	switch {
	case slices.Contains(lacking, key):
		return meta.Refuse(kerr.InvalidRequest, "Firn does not enforce %s; its quotas are %s", key, strings.Join(keys[:], ", "))
	case !slices.Contains(keys[:], key):
		return meta.Refuse(kerr.InvalidRequest, "there is no quota %q; the quotas are %s", key, strings.Join(keys[:], ", "))
	case !(value >= 1 && value <= math.MaxInt64) || value != math.Trunc(value):
		return meta.Refuse(kerr.InvalidRequest, "%s must be a whole number of bytes a second, from 1 to 2^63, not %v; delete the key to lift the limit", key, value)
	}
	return nil
}
