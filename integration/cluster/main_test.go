// Package cluster tests several brokers on one etcd and one bucket, from
// outside. See docs/testing.md.
package cluster

import (
	"testing"

	"github.com/firn/firn/integration/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
