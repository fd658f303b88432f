package tier

import (
	"bytes"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/firn/firn/tier/internal/segment"
)

const ordersRemnant = "orders-0.AQAAAAAAAAAAAAAAAAAAAA.20.damaged"

func (r *rig) remnants() string { return strings.Join(r.files(logDirPath, ".damaged"), " ") }

// simulateStalledCopy runs test on a follower that has begun again for damage at offset
// 2, and has copied up to its leader's, at 14.
func simulateStalledCopy(t *testing.T, whileDown bool, test func(t *testing.T, leader, f *rig)) {
	t.Helper()
	simulatePair(t, kept(), func(t *testing.T, leader, f *rig) {
		leader.fill(10)
		f.catchUp(leader)
		if whileDown {
			f.stop()
			f.damage(0, 0)
			f.must(f.boot())
			settle()
		} else {
			f.rotRecords(2)
		}
		leader.rotRecords(14)
		f.must(f.log.Restart(f.state(orders).Epoch))
		for range 20 {
			pass(time.Second)
			_, _ = f.fetch(leader, 1000) // The last ones fail.
		}
		equal(t, "the copy's end", f.tail().End, 14)
		test(t, leader, f)
	})
}

func TestADamagedLogIsKeptUntilItHasBeenCopiedAgain(t *testing.T) {
	simulateStalledCopy(t, false, func(t *testing.T, leader, f *rig) {
		dir := filepath.Join(logDirPath, ordersRemnant)
		for range 2 {
			settle()
			mentions(t, f.log.Status().Err, "stopped at offset 14")
			mentions(t, f.log.Status().Err, dir)
			equal(t, "a warning", f.warnedOf("it is in "+dir), true)
			f.crash(loseAll)
			f.must(f.boot())
			for range 3 {
				_, _ = f.fetch(leader, 1000)
			}
		}

		var held []byte
		for _, name := range f.files(dir, segment.LogSuffix) {
			data, err := f.disk.ReadFile(filepath.Join(dir, name))
			f.must(err)
			held = append(held, data...)
		}
		equal(t, "it holds all after its own damage", bytes.HasSuffix(held, slices.Concat(leader.batches[2:]...)), true)

		leader.rotRecords(14)
		f.catchUp(leader)
		settle()
		equal(t, "what is kept", f.remnants(), "")
		equal(t, "the fault", f.log.Status().Err, nil)
		f.crash(loseAll)
		f.start()
		f.verify()
	})
}

func TestALogThatCouldNotBeOpenedIsKeptUntilItsLeaderHasNoMore(t *testing.T) {
	simulateStalledCopy(t, true, func(t *testing.T, leader, f *rig) {
		leader.rotRecords(14)
		for f.tail().End < 18 {
			_, err := f.fetch(leader, 1)
			f.must(err)
		}
		settle()
		equal(t, "what is kept", f.remnants(), strings.Replace(ordersRemnant, ".20.", ".18.", 1))
		f.catchUp(leader)
		settle()
		equal(t, "what is kept in the end", f.remnants(), "")
	})
}

func TestADamagedLogIsNotKeptAtAnyPrice(t *testing.T) {
	for name, cause := range map[string]func(*rig){
		"the partition goes": func(r *rig) { r.must(r.engine.Remove(orders)) },
		"the disk is full":   func(r *rig) { r.disk.SetCapacity(r.engine.cfg.MinFreeBytes) },
		"no byte is free":    func(r *rig) { r.disk.SetCapacity(0) },
	} {
		t.Run(name, func(t *testing.T) {
			simulateStalledCopy(t, false, func(t *testing.T, _, f *rig) {
				f.stop()
				f.must(f.boot())
				settle()
				equal(t, "what is kept", f.remnants(), ordersRemnant)
				cause(f)
				settle()
				equal(t, "what is left", f.remnants()+strings.Join(f.files(logDirPath, ".deleted"), " "), "")
			})
		})
	}
}

func TestARemnantsNameFitsAndPassesForNoPartition(t *testing.T) {
	d, id := &logDir{path: logDirPath}, ID{Topic: strings.Repeat("a-1.", 62), TopicID: [16]byte{0xfb, 0xff}, Partition: 999_999_999}
	made := d.remnantOf(id, Alone)
	name := filepath.Base(made.path)
	equal(t, "it fits", len(name) <= 255, true)
	equal(t, "it passes for a partition or for trash", partitionName.MatchString(name) || trashName.MatchString(name), false)
	equal(t, "what is read from it", *d.remnantAt(name), *made)
}
