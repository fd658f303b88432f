// Package install tests the ways in which people get Firn: the README's
// commands, the release archives and go install. See docs/testing.md.
package install

import (
	"testing"

	"github.com/firn/firn/integration/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
