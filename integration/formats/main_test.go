// Package formats holds the broker to what earlier versions stored, and to leaving
// alone what later ones will. See docs/storage-formats.md.
package formats

import (
	"testing"

	"github.com/firn/firn/integration/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
