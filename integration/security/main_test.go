// Package security tests TLS, SASL, ACLs and quotas from outside. See docs/testing.md.
package security

import (
	"testing"

	"github.com/firn/firn/integration/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
