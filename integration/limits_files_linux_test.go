package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/firn/firn/integration/internal/harness"
)

func TestAClientThatNeverReadsKeepsNoDeletedSegmentOnDisk(t *testing.T) {
	harness.OnlyFull(t)
	r := startLimitRig(t, harness.Settings{"socket.response.write.timeout.ms": "1500", "socket.send.buffer.bytes": "65536"})
	_, p := r.filled("doomed", 1)
	r.crowd(3, framesOf(fetchFrom(12, p, 0), 10))
	harness.Eventually(t, "the answers are on their way", func() error {
		if sent := r.Metric("firn_requests_total", `request="Fetch"`); sent < 3 {
			return fmt.Errorf("%.0f are", sent)
		}
		return nil
	})
	r.DeleteTopic(p.topic)
	r.awaitRefusals("socket.response.write.timeout.ms", 3)
	harness.Eventually(t, "the topic's files are closed", func() error {
		files, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", r.Process().PID()))
		for _, file := range files {
			if target, _ := os.Readlink(file); strings.Contains(target, p.topic) {
				return fmt.Errorf("%s is open", target)
			}
		}
		return err
	})
}
