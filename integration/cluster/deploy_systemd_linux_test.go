package cluster

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/firn/firn/integration/internal/harness"
)

func TestSystemdAcceptsTheUnit(t *testing.T) {
	t.Parallel()
	analyze, err := exec.LookPath("systemd-analyze")
	if err != nil {
		t.Skip("this machine has no systemd")
	}
	unit, err := os.ReadFile(filepath.Join(repositoryRoot, "deploy", "firn.service"))
	harness.Check(t, err)
	// The program has to exist.
	path := filepath.Join(t.TempDir(), "firn.service")
	harness.Check(t, os.WriteFile(path, bytes.Replace(unit, []byte("/usr/local/bin/firn"), []byte(harness.Binary(t)), 1), 0o644))
	// An unknown key or a bad value is only a warning, which names the file.
	result := harness.Run(t, harness.Command(analyze, "verify", path))
	if result.Code != 0 || strings.Contains(result.Stderr, "firn.service") {
		t.Errorf("systemd-analyze exited with %d:\n%s", result.Code, result.Stderr)
	}
}
