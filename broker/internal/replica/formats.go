package replica

// AllRead reports whether every registered broker, live or not, reads that version of
// a format. The Engine asks before it writes one.
func (c *Catalog) AllRead(format string, version int) bool {
	for _, b := range c.Cluster.Image().Brokers() {
		if b.Formats[format] < version {
			return false
		}
	}
	return true
}
