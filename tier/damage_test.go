package tier

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/tier/internal/memfs"
	"github.com/firn/firn/tier/internal/segment"
)

// failReads has every read of a segment's batches fail with EIO.
func (r *rig) failReads(base int64) {
	r.disk.Intercept(func(op memfs.Op) error {
		if op.Kind == memfs.Read && strings.HasSuffix(op.Path, segment.FileName(base, segment.LogSuffix)) {
			return syscall.EIO
		}
		return nil
	})
}

func TestAnIOErrorIsDamageOnlyOnceItHasLasted(t *testing.T) {
	for name, meet := range map[string]func(*rig){
		"the scrub": func(r *rig) {
			r.scrubEvery(time.Second)
			r.failReads(6)
			pass(2 * time.Second)
		},
		"a fetch": func(r *rig) {
			r.failReads(6)
			_, err := r.log.Read(8, 1000, true)
			is(r.t, "the read", err, kerr.KafkaStorageError)
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, kept(), func(t *testing.T, r *rig) {
				r.fill(10)
				for _, lasts := range []time.Duration{0, 50 * time.Second, 50 * time.Second, 70 * time.Second} {
					meet(r)
					pass(lasts)
					is(t, "the fault", r.log.Status().Err, syscall.EIO)
					equal(t, "damaged after "+lasts.String(), r.log.Damaged(), lasts > time.Minute)
					r.disk.Intercept(nil)
					pass(longestPause)
					equal(t, "damaged once it has passed", r.log.Damaged(), false)
					equal(t, "the fault once it has passed", r.log.Status().Err, nil)
				}
			})
		})
	}
}

func TestWrongBytesAreDamageOnlyIfTheyAreReadAgain(t *testing.T) {
	simulate(t, kept(), func(t *testing.T, r *rig) {
		r.fill(10)
		r.rotRecords(8)
		r.log.Verify(8)
		equal(t, "damaged at first sight", r.log.Damaged(), false)
		_, err := r.log.Read(8, 1000, true)
		is(t, "a read meanwhile", err, kerr.KafkaStorageError)
		pass(firstPause)
		equal(t, "damaged at second sight", r.log.Damaged(), true)
	})
}

func TestWhatAnUploadOrACompactionFindsIsWithheldUntilItIsRestored(t *testing.T) {
	for name, find := range map[string]func(*rig){
		"an upload": func(r *rig) { r.configure(Upload) },
		"a compaction": func(r *rig) {
			r.cfg.Compact = true
			r.log.Configure(r.cfg)
			mentions(r.t, r.log.Compact(r.t.Context(), r.cleaning()), "is damaged")
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, kept(), func(t *testing.T, r *rig) {
				r.fill(10)
				settle()
				r.rotRecords(8)
				find(r)
				settle()
				equal(t, "damaged", r.log.Damaged(), true)
				equal(t, "damage found", r.engine.Stats().DamageFound, 1)
				_, err := r.log.Read(8, 1000, true)
				is(t, "a read of the damage", err, kerr.KafkaStorageError)

				r.rotRecords(8)
				settle()
				equal(t, "damaged once it is restored", r.log.Damaged(), false)
				r.check(8, 1000)
			})
		})
	}
}

func TestAnElectionCallsOffTheRestartOfALogWithAFlaw(t *testing.T) {
	simulatePair(t, tiered, func(t *testing.T, leader, f *rig) {
		leader.fill(4)
		settle()
		leader.configure(Keep)
		leader.fill(10)
		f.catchUp(leader)
		settle()
		f.rotRecords(12)
		f.inject(storeDown)
		f.must(f.log.Restart(1))
		settle()
		f.takeOver(leader)
		f.inject(nil)
		settle()
		equal(t, "the end", f.offsets().End, leader.end())
	})
}

func TestDamageBelowTheLogStartCountsWhereItStopsCompaction(t *testing.T) {
	simulate(t, kept(), func(t *testing.T, r *rig) {
		r.fill(10)
		settle()
		r.rotRecords(6)
		r.deleteBefore(10)
		r.cfg.Compact = true
		r.log.Configure(r.cfg)
		mentions(t, r.log.Compact(t.Context(), r.cleaning()), "is damaged")
		settle()
		equal(t, "damaged", r.log.Damaged(), true)
	})
}
