package formats

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/firn/firn/integration/internal/harness"
)

// yearsAhead is how long a fixture stays as it was written. No setting keeps a producer,
// a transactional id or an open transaction for more than 2^31 ms, which is 25 days. So
// the broker that writes one has its clock ahead, and until then nothing in it has aged.
const yearsAhead = 50

// useClockAhead has the test's brokers built with a time.Now that is yearsAhead.
// Firn's own code is as it is released.
func useClockAhead(t *testing.T) {
	t.Helper()
	dir := t.TempDir()
	patched, overlay, binary := filepath.Join(dir, "time.go"), filepath.Join(dir, "overlay.json"), filepath.Join(dir, "firn")
	original := filepath.Join(strings.TrimSpace(harness.Output(t, exec.Command("go", "env", "GOROOT"))), "src", "time", "time.go")
	source, err := os.ReadFile(original)
	harness.Check(t, err)
	const reading = "sec, nsec, mono := runtimeNow()"
	if bytes.Count(source, []byte(reading)) != 1 {
		t.Fatalf("%s no longer reads the clock by %q", original, reading)
	}
	source = bytes.Replace(source, []byte(reading), fmt.Appendf(nil, "%s; sec += %d", reading, yearsAhead*365*24*60*60), 1)
	replacements, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{original: patched}})
	harness.Check(t, err)
	harness.Check(t, os.WriteFile(patched, source, 0o600))
	harness.Check(t, os.WriteFile(overlay, replacements, 0o600))

	build := exec.Command("go", "build", "-buildvcs=false", "-overlay", overlay, "-o", binary, "../../cmd/firn")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("build firn: %v\n%s", err, out)
	}
	t.Setenv("FIRN_TEST_BINARY", binary)
}
