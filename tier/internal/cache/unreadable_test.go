package cache

import (
	"maps"
	"testing"
	"testing/synctest"
	"time"
)

func TestAnObjectIsUnreadableUntilItsFailedBlocksAreReadOrForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGate()
		expect := func(want map[string]error) {
			t.Helper()
			if got := g.failing(); !maps.Equal(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
		}
		for _, a := range []address{{"a", 0}, {"a", 1}, {"b", 0}} {
			g.report(a, errDown)
		}
		g.report(address{"a", 0}, nil)
		expect(map[string]error{"a": errDown, "b": errDown})
		g.report(address{"a", 1}, nil)
		expect(map[string]error{"b": errDown})
		time.Sleep(faultMemory + maxBackoff)
		expect(nil)
	})
}
