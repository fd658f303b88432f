package coordinator

import (
	"math"
	"unicode/utf16"
)

// PartitionOf returns where an id lies among a topic's partitions. It is Kafka's
// choice, from Java's hash of the id, since operators' tools compute it too.
func PartitionOf(id string, partitions int) int32 {
	var hash int32
	for _, r := range id {
		if high, low := utf16.EncodeRune(r); r > math.MaxUint16 {
			hash, r = 31*hash+high, low
		}
		hash = 31*hash + r
	}
	if hash == math.MinInt32 {
		return 0
	}
	return max(hash, -hash) % int32(partitions)
}
