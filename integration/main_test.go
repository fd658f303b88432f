// Package integration tests the built broker from outside, with real clients
// and a real object store. See docs/testing.md.
package integration

import (
	"testing"

	"github.com/firn/firn/integration/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
