// Package config holds the table of Firn's settings. It reads a broker's
// settings from a file, the environment and overrides, validates those of
// topics, and turns both into the plain values that other packages take.
package config

import (
	"errors"

	"github.com/firn/firn/retention"
	"github.com/firn/firn/tier"
	"github.com/firn/firn/tier/store"
)

// Broker holds a broker's settings. It never changes, so it is safe for concurrent
// use: Load returns those of the start, and At those in force later.
type Broker struct {
	NodeID int32
	Rack   string

	// Listeners is never empty.
	Listeners []Listener
	// HTTPListener is a host:port, or empty if HTTP is off.
	HTTPListener string
	HTTP         HTTP
	Pprof        bool
	Network      Network
	Connections  Connections
	Fetch        Fetch
	Replication  Replication
	Groups       Groups
	Transactions Transactions
	Logging      Logging

	Peer        Peer
	Authorizer  Authorizer
	InitialUser InitialUser
	Quota       Quota

	Etcd Etcd
	// Tier holds plain values only: no store, file system or logger. Its
	// directories are absolute.
	Tier      tier.Config
	Store     store.Config
	Retention retention.Config

	AutoCreateTopics bool
	DeleteTopics     bool
	// NumPartitions and ReplicationFactor shape a topic that names neither.
	NumPartitions     int32
	ReplicationFactor int16
	// MaxDescribedPartitions bounds a page of DescribeTopicPartitions.
	MaxDescribedPartitions int
	// MaxRequestPartitions bounds those that a client names in one request, and
	// MaxBrokerPartitions the replicas that are placed on one broker.
	MaxRequestPartitions, MaxBrokerPartitions int

	// Warnings are for the operator, at start. They hold no secret.
	Warnings []string

	// static holds the broker settings that the operator set, and derived the
	// defaults that depend on other settings. A secret's value is blank.
	static, derived map[string]value
	live            Live
	// prefixes holds a row for each key that is set for one listener.
	prefixes map[string]*setting
	// inherited holds, for every topic setting, the value of a topic that does
	// not set it.
	inherited map[string]value
}

// Fetch holds the limits on fetch requests.
type Fetch struct {
	MaxBytes          int
	SessionSlots      int
	SessionPartitions int
}

// Load reads the properties file, if one is named, then the FIRN_ variables of
// environ, then the overrides, each a key=value. The later source wins. It tries
// the key and trust stores too. An error has a line for each setting at fault,
// with what to write instead.
func Load(file string, environ, overrides []string) (*Broker, error) {
	b, faults := Review(file, environ, overrides)
	if len(faults) == 0 {
		return b, nil
	}
	var errs []error
	for _, fault := range faults {
		errs = append(errs, errors.New(fault.Message))
	}
	return nil, errors.Join(errs...)
}

// Fault is a reason why a broker would not start. It holds no secret.
type Fault struct {
	// Key is empty if no one setting is at fault, as when the file is missing.
	Key string `json:"key,omitzero"`
	// Message names the key, where it was set and what to write.
	Message string `json:"message"`
}

// Review is Load for those who report on settings. If there are faults, no broker
// may run on the result, but its Warnings and Logging hold.
func Review(file string, environ, overrides []string) (*Broker, []Fault) {
	l := newLoader()
	whole := l.gather(file, environ, overrides)
	l.parse()
	l.buildLogging(file)
	if whole {
		l.build()
		l.guard()
	}
	return l.Broker, l.faults
}

// get returns the value in force of a broker setting: its own if that is set,
// else that of its first synonym that is set, else the first of their defaults.
func (b *Broker) get(key string) value {
	chain := b.chain(key)
	if len(chain) == 0 {
		return ""
	}
	if chain[0].Name == key {
		return value(*chain[0].Value)
	}
	return chain[0].inMillis()
}

// chain lists the values that a broker setting could take, the winner first.
func (b *Broker) chain(key string) []Synonym {
	set := b.live.chain(key)
	var defaults []Synonym
	for _, name := range append([]string{key}, brokerSettings[key].synonyms...) {
		if v, ok := b.static[name]; ok {
			set = append(set, Synonym{name, new(string(v)), sourceStatic})
		}
		if v, ok := b.derived[name]; ok {
			defaults = append(defaults, Synonym{name, new(string(v)), sourceDefault})
		} else if s := brokerSettings[name]; s.def != "" || s.blank {
			defaults = append(defaults, Synonym{name, new(s.def), sourceDefault})
		}
	}
	return append(set, defaults...)
}
