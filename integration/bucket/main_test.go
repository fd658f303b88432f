// Package bucket holds the bucket to being the cluster: what it keeps can be read,
// verified, rewritten and restored from, with or without the brokers that wrote it.
package bucket

import (
	"testing"

	"github.com/firn/firn/integration/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
