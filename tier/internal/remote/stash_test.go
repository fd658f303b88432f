package remote

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestAStashKeepsLittleAndNotForLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s stash
		expect := func(key string, want bool) {
			t.Helper()
			if _, got := s.take(key); got != want {
				t.Errorf("the %s object is there: %v", key, got)
			}
		}
		for range 2 {
			for _, key := range []string{"first", "second", "third"} {
				s.put(key, make([]byte, 1, stashBytes/2))
			}
			expect("third", false)
			expect("first", true)
			expect("first", false)
			time.Sleep(stashTTL + time.Second)
			expect("second", false)
		}
	})
}
