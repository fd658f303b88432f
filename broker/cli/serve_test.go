package cli

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestServeLogsItsFailureOnceAndReturns(t *testing.T) {
	var stdout, stderr strings.Builder
	code := run(t.Context(), strings.Fields("serve --override logging.format=json --override node.id=one"), nil, &stdout, &stderr)
	var line struct{ Level, Error string }
	if err := json.Unmarshal([]byte(stderr.String()), &line); err != nil || code != exitFailed || line.Level != "ERROR" || !strings.Contains(line.Error, "node.id") {
		t.Errorf("exit %d, errors %q (%v)", code, &stderr, err)
	}
}
