package cli

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAMeterShowsOnlyDuringLongWorkAndLeavesNoTrace(t *testing.T) {
	for work, want := range map[time.Duration]string{
		meterDelay / 2:                 "note\n",
		meterDelay + 3*meterInterval/2: "\r1s\r1.25s\r     \rnote\n",
		meterDelay + 5*meterInterval/2: "\r1s\r1.25s\r1.5s \r    \rnote\n",
	} {
		synctest.Test(t, func(t *testing.T) {
			var terminal strings.Builder
			m := startMeter(&terminal, func() int { return 80 }, time.Duration.String)
			time.Sleep(work)
			fmt.Fprintln(m, "note")
			m.stop()
			if terminal.String() != want {
				t.Errorf("after %s the terminal got %q, want %q", work, &terminal, want)
			}
		})
	}
}
