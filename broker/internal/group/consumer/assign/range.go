package assign

// Range cuts each topic into one run of partitions for each subscriber, the longer
// runs first. Topics with the same subscribers and as many partitions are cut alike,
// so that a member can join their records by key.
func Range(members []Member) [][]Partition {
	shares := make([][]Partition, len(members))
	for _, a := range audiences(members) {
		next := int32(0)
		for place, i := range a.members {
			left := int32(len(a.members) - place)
			for range (a.Partitions - next + left - 1) / left {
				shares[i] = append(shares[i], Partition{a.ID, next})
				next++
			}
		}
	}
	return shares
}
