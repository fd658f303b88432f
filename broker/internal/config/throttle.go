package config

import (
	"strconv"
	"strings"
)

// Throttled is the replicas of a topic whose copying counts against a throttle.
// The zero value has none.
type Throttled struct {
	all      bool
	replicas map[[2]int32]bool // partition, broker
}

// Has reports whether a broker's replica of a partition is throttled.
func (t Throttled) Has(partition, broker int32) bool {
	return t.all || t.replicas[[2]int32{partition, broker}]
}

func (v value) throttled() Throttled {
	if v == "" || v == "*" {
		return Throttled{all: v == "*"}
	}
	t := Throttled{replicas: map[[2]int32]bool{}}
	for _, pair := range v.list() {
		first, second, _ := strings.Cut(pair, ":")
		partition, errPartition := strconv.ParseInt(first, 10, 32)
		broker, errBroker := strconv.ParseInt(second, 10, 32)
		// A number that overflows names no replica.
		if errPartition == nil && errBroker == nil {
			t.replicas[[2]int32{int32(partition), int32(broker)}] = true
		}
	}
	return t
}

// Throttles returns the bytes a second that this broker may send for throttled
// replicas as a leader, and fetch for them as a follower. The largest int64
// means no limit.
func (b *Broker) Throttles() (leader, follower int64) {
	return b.get("leader.replication.throttled.rate").int64(), b.get("follower.replication.throttled.rate").int64()
}
