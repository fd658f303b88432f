package integration

import (
	"os"
	"testing"

	"github.com/firn/firn/integration/internal/harness"
)

// Short names for what nearly every test calls.
var check, expectMatches = harness.Check, harness.ExpectMatches

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return data
}

func writeFile(t *testing.T, path string, data []byte) {
	t.Helper()
	check(t, os.WriteFile(path, data, 0o644))
}
