package cluster

import "math"

// Size is that of etcd's database, in bytes.
type Size struct {
	Bytes float64 // of its file, which is what counts against Quota
	Used  float64 // what defragmenting would leave of that
	// Quota is infinite if there is none, and 0 if etcd is too old to tell.
	Quota float64
}

func newSize(bytes, used, quota int64) *Size {
	s := &Size{Bytes: float64(bytes), Used: float64(used), Quota: float64(quota)}
	if quota < 0 {
		s.Quota = math.Inf(1)
	}
	return s
}

// Size never waits. For an external etcd it is what the member in use said at
// the last audit, and nil before the first.
func (c *Cluster) Size() *Size {
	if c.etcd.backend == nil {
		return c.size.Load()
	}
	db := c.etcd.backend()
	return newSize(db.Size(), db.SizeInUse(), noQuota)
}
