package tier

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

const scrubPause = 4 * time.Hour

func TestTheBucketScrubKeepsToItsPaceAndThenRests(t *testing.T) {
	simulate(t, segmentPerBatch(), func(t *testing.T, r *rig) {
		const segments = 100
		r.mould(1, segments)
		r.engine.SetBucketScrub(scrubPause, 1<<20)
		before := r.count("get")
		pass(scrubRest - time.Second)
		equal(t, "GETs of a log that is new", r.count("get"), before)

		pass(time.Minute)
		if gets := r.count("get") - before; gets < 55 || gets > 62 {
			t.Fatalf("%d GETs in a minute", gets)
		}
		pass(scrubPause - time.Hour)
		equal(t, "GETs until the next pass", r.count("get")-before, 2*segments+1)
		equal(t, "bytes", r.engine.Stats().BucketScrubbedBytes, r.state(orders).Pointer.Bytes)
		pass(2 * time.Hour)
		equal(t, "passes", r.engine.Stats().BucketScrubs, 2)

		r.engine.SetBucketScrub(0, 1<<20)
		before = r.count("get")
		pass(scrubPause + time.Hour)
		equal(t, "GETs once it is off", r.count("get"), before)
	})
}

func TestANewObjectIsReadBackWhileTheDiskCanMendIt(t *testing.T) {
	simulate(t, segmentPerBatch(), func(t *testing.T, r *rig) {
		r.mould(1, 2)
		r.engine.SetBucketScrub(scrubPause, 1<<20)
		pass(time.Hour)
		r.fill(3)
		pass(time.Second)
		r.spoil(r.keys(".log")[3], harms["flipped"])
		pass(2 * scrubTick)
		equal(t, "passes", r.engine.Stats().BucketScrubs, 1)
		r.expectMended("between passes", 1)
	})
}

func TestTheBucketScrubGetsThroughHoweverOftenTheBrokerIsKilled(t *testing.T) {
	for name, fill := range map[string]func(*rig){
		"many segments": func(r *rig) { r.log.Configure(segmentPerBatch()); r.fill(60) },
		"a large one":   func(r *rig) { r.fillBlocks(90) },
	} {
		simulate(t, roomy(), func(t *testing.T, r *rig) {
			fill(r)
			r.makeCold()
			keys := r.keys(".log")
			r.spoil(keys[len(keys)-1], flipAt(-1))
			for lives := 0; len(r.wounds()) == 0; lives++ {
				if lives > 30 {
					t.Fatalf("%s: the scrub never comes to the end", name)
				}
				r.kill()
				r.start()
				pass(time.Second)
				r.engine.SetBucketScrub(time.Minute, 1<<20)
				pass(20 * time.Second)
			}
		})
	}
}

func TestTheBucketScrubWaitsOutAnOutageAndPassesAnObjectThatIsRefused(t *testing.T) {
	simulate(t, segmentPerBatch(), func(t *testing.T, r *rig) {
		r.mould(1, 6)
		keys := r.keys(".log")
		r.spoil(keys[4], removed)
		r.inject(storeDown)
		r.engine.SetBucketScrub(time.Hour, 1<<20)
		pass(30 * time.Minute)
		if s := r.engine.Stats(); s.BucketScrubs+s.BucketScrubSkips+s.BucketDamageFound > 0 {
			t.Fatalf("in an outage: %+v", s)
		}
		r.inject(failing("get", keys[1], errDown))
		pass(20 * time.Minute)
		s := r.engine.Stats()
		equal(t, "passes, skips and damage", [3]int64{s.BucketScrubs, s.BucketScrubSkips, s.BucketDamageFound}, [3]int64{1, 1, 1})
	})
}

func TestMoreWoundsThanALogKeepsAreAllMended(t *testing.T) {
	simulate(t, segmentPerBatch(), func(_ *testing.T, r *rig) {
		r.fill(maxWounds + 30)
		r.roll()
		settle()
		for _, key := range r.keys(".log") {
			r.spoil(key, removed)
		}
		r.scrubOnce()
		r.expectMended("all", maxWounds+30)
	})
}

func FuzzScrubState(f *testing.F) {
	f.Add(`{"version":1,"marks":{"DIR":{"known":"2000-01-01T00:00:00Z","next":3,"until":9,"fresh":1}},"wounds":{"DIR":[2]}}`)
	f.Add(`{"version":1,"marks":{"DIR":{"known":"9000-01-01T00:00:00Z","passed":"9000-01-01T00:00:00Z","next":-7,"until":-2}},"wounds":{"DIR":[-5,99]}}`)
	f.Add(`{"version":2,"marks":7}`)
	f.Fuzz(func(t *testing.T, state string) {
		simulate(t, segmentPerBatch(), func(_ *testing.T, r *rig) {
			r.fill(3)
			settle()
			r.stop()
			file, err := r.disk.OpenFile(filepath.Join(logDirPath, scrubFile), os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
			r.must(err)
			_, err = file.WriteAt([]byte(strings.ReplaceAll(state, "DIR", r.dirs[orders])), 0)
			r.must(err)
			r.must(file.Close())
			r.start()
			r.scrubOnce()
			r.expectMended("with nothing to mend", 0)
		})
	})
}
