package meta

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
)

const (
	// MaxOperations is etcd's limit on a transaction's conditions, and on its writes.
	MaxOperations = 128
	// maxChangeBytes leaves room for keys and framing within etcd's 1.5 MiB.
	maxChangeBytes = 1 << 20
)

// Change is one etcd transaction: if every condition holds, all writes happen.
// Keys are relative to the cluster's prefix.
type Change struct {
	Conditions []Condition
	Writes     []Write
}

// Condition holds if Key was last written at Revision, or is absent and that is 0.
type Condition struct {
	Key      string
	Revision int64
}

// Op is what a [Write] does.
type Op int

// The kinds of write.
const (
	Put Op = iota
	Delete
	DeletePrefix
)

// Write is one step of a [Change].
type Write struct {
	Op    Op
	Key   string
	Value []byte
	Lease int64 // 0 for a key that stays
}

func (c *Change) require(key string, revision int64) {
	c.Conditions = append(c.Conditions, Condition{key, revision})
}

// merge adds to c what other has and c lacks, unless etcd would refuse the result.
func (c *Change) merge(other Change) bool {
	merged := *c
	for _, condition := range other.Conditions {
		if !slices.Contains(merged.Conditions, condition) {
			merged.Conditions = append(merged.Conditions, condition)
		}
	}
	for _, w := range other.Writes {
		if w.Key != catalogKey || !slices.ContainsFunc(c.Writes, func(w Write) bool { return w.Key == catalogKey }) {
			merged.Writes = append(merged.Writes, w)
		}
	}
	if max(len(merged.Conditions), len(merged.Writes)) > MaxOperations || merged.checkSize() != nil {
		return false
	}
	*c = merged
	return true
}

func (c *Change) put(key string, value any) { c.putLeased(key, value, 0) }

func (c *Change) putLeased(key string, value any, lease int64) {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("meta: encode %s: %v", key, err))
	}
	c.Writes = append(c.Writes, Write{Op: Put, Key: key, Value: encoded, Lease: lease})
}

// touchCatalog moves [Image.CatalogRevision]. It has a key of its own because
// a deleted key leaves no revision behind.
func (c *Change) touchCatalog() { c.put(catalogKey, struct{}{}) }

func (c *Change) checkSize() error {
	size := 0
	for _, w := range c.Writes {
		size += len(w.Value)
	}
	if size > maxChangeBytes {
		return Refuse(kerr.PolicyViolation, "the settings and replicas take %d bytes, and one change may take %d", size, maxChangeBytes)
	}
	return nil
}
