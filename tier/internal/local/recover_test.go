package local_test

import (
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/epoch"
	"github.com/firn/firn/tier/internal/local"
	"github.com/firn/firn/tier/internal/memfs"
	"github.com/firn/firn/tier/internal/producer"
	"github.com/firn/firn/tier/internal/segment"
)

const checkpointPath = dir + "/checkpoint.json"

func TestStoredFormats(t *testing.T) {
	f := threeSegments(t)
	must(t, f.Close())
	for path, want := range map[string]string{
		dir + "/partition.metadata": "version: 0\ntopic_id: -_8DAAAAAAAAAAAAAAAAEA",
		checkpointPath: `{"version":1,"crc32c":3285053082,"synced":{"segment":10,"offset":15,"logBytes":365,"indexBytes":16,"timeIndexBytes":24},` +
			`"epochs":[{"epoch":0,"start":0},{"epoch":1,"start":4},{"epoch":2,"start":8},{"epoch":3,"start":12}]}`,
	} {
		if got := f.files()[path]; got != want {
			t.Errorf("%s holds\n%s, want\n%s", path, got, want)
		}
	}
}

func TestAfterACleanCloseNothingIsScannedOrWritten(t *testing.T) {
	f := newFixture(t).add(700).roll().add(700)
	must(t, f.Close())
	f.disk = f.disk.AfterPowerCut(memfs.LoseAll)
	read := 0
	f.disk.Intercept(func(op memfs.Op) error {
		if matches(op, memfs.Read, "*.log") {
			read += op.Bytes
		}
		return nil
	})
	f.open()
	bounds := f.Bounds()
	must(t, f.Checkpoint(), f.Close())
	if size := len(slices.Concat(f.model...)); read > size/8 || f.disk.Mutations() != 0 || bounds.Flushed != 1400 {
		t.Fatalf("read %d bytes of %d, wrote %d times, and found %+v", read, size, f.disk.Mutations(), bounds)
	}
}

func TestDamageBeforeTheCheckpointIsReportedAndNeverCut(t *testing.T) {
	const batchBytes = 73
	for name, c := range map[string]struct {
		damage   func(f *fixture)
		path     string
		position int64
	}{
		"a header":         {func(f *fixture) { f.flip(pathOf(5, ".log"), 4*batchBytes+16) }, pathOf(5, ".log"), 4 * batchBytes},
		"a short segment":  {func(f *fixture) { f.write(pathOf(0, ".log"), f.files()[pathOf(0, ".log")][:100]) }, pathOf(0, ".log"), batchBytes},
		"a short last one": {func(f *fixture) { f.write(pathOf(10, ".log"), string(f.model[10])) }, pathOf(10, ".log"), batchBytes},
		"a lost segment":   {func(f *fixture) { must(f.t, f.disk.RemoveAll(pathOf(5, ".log"))) }, pathOf(0, ".log"), 5 * batchBytes},
		"a lost last one":  {func(f *fixture) { must(f.t, f.disk.RemoveAll(pathOf(10, ".log"))) }, pathOf(10, ".log"), 0},
		"the checkpoint":   {func(f *fixture) { f.flip(checkpointPath, strings.Index(f.files()[checkpointPath], "15")) }, checkpointPath, 0},
		"a record, met in a rebuild": {func(f *fixture) {
			f.flip(pathOf(10, ".log"), 3*batchBytes-3)
			must(f.t, f.disk.RemoveAll(pathOf(10, ".index")))
		}, pathOf(10, ".log"), 2 * batchBytes},
	} {
		t.Run(name, func(t *testing.T) {
			f := threeSegments(t)
			must(t, f.Close())
			c.damage(f)
			before := f.files()
			err := f.tryOpen()
			if damage, ok := errors.AsType[*segment.CorruptError](err); !ok || damage.Name != c.path || damage.Position != c.position {
				t.Fatalf("got %v, want damage to %s at byte %d", err, c.path, c.position)
			}
			if !maps.Equal(f.files(), before) || f.disk.OpenFiles() != 0 {
				t.Fatal("files were changed, or left open")
			}
		})
	}
}

func TestALaterCheckpointVersionAsksForAnUpgrade(t *testing.T) {
	f := newFixture(t)
	f.write(checkpointPath, `{"version":2,"synced":[]}`)
	err := f.tryOpen()
	if _, damaged := errors.AsType[*segment.CorruptError](err); err == nil || damaged || !strings.Contains(err.Error(), "upgrade") {
		t.Fatalf("got %v", err)
	}
}

func TestDamageAfterTheCheckpointEndsTheLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t).add(5).roll()
		must(t, f.Checkpoint(), f.add(5).roll().add(5).Flush())
		f.flip(pathOf(5, ".log"), 3*len(f.model[0])-3)
		f.disk, f.model = f.disk.AfterKill(), f.model[:7]
		f.open()
		// Neither the old batches nor the segment at 10 may come back behind new ones.
		disk, l := f.disk, f.Log
		for range 3 {
			f.Log = l
			f.add(1)
			for seed := range uint64(30) {
				f.disk = disk.AfterPowerCut(seed)
				f.open()
				must(t, f.checkBatches(f.Log), f.checkState(f.Log))
			}
		}
	})
}

func TestLostOrDamagedSideFilesAreRebuilt(t *testing.T) {
	for _, pattern := range []string{"*.index", "*.timeindex", "*.snapshot", "*[xt]", "checkpoint.json"} {
		for _, how := range []string{"removed", "removed on a full disk", "garbled"} {
			if pattern == "checkpoint.json" && how == "garbled" {
				continue
			}
			t.Run(pattern+" "+how, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					f := threeSegments(t)
					must(t, f.Close())
					for path, content := range f.files() {
						switch ok, _ := filepath.Match(pattern, filepath.Base(path)); {
						case ok && how == "garbled":
							f.write(path, strings.Repeat("\x7f", len(content)))
						case ok:
							must(t, f.disk.RemoveAll(path))
						}
					}
					if how == "removed on a full disk" {
						f.disk.SetCapacity(0)
					}
					f.open()
					f.disk.SetCapacity(1 << 20)
					must(t, f.checkBatches(f.Log), f.add(1).Close())
					f.cutPower()
					f.check()
				})
			})
		}
	}
}

func TestAnUnreadableSnapshotIsNotTakenForAMissingOne(t *testing.T) {
	f := threeSegments(t)
	f.Drop(10)
	must(t, f.Checkpoint())
	fail(f.disk, memfs.Read, "*.snapshot", syscall.EMFILE)
	if err := f.tryOpen(); !errors.Is(err, syscall.EMFILE) {
		t.Fatalf("got %v", err)
	}
}

func TestProducersAreKnownOnlyAtASegmentsEnd(t *testing.T) {
	f := threeSegments(t)
	f.Drop(5)
	must(t, f.Checkpoint())
	if _, err := f.Producers(0); !errors.Is(err, segment.ErrGone) {
		t.Errorf("below the start: %v", err)
	}
	if _, err := f.Producers(12); err == nil {
		t.Error("got a state for the middle of a segment")
	}
}

func TestCreationIsWholeOrUnborn(t *testing.T) {
	batch := model{}.next(7, record.Record{})
	batch.Assign(99, 3)
	var producers producer.State
	producers.Apply(batch, time.Now())
	restored := local.Origin{Offset: 100, Epochs: epoch.History{{Epoch: 3, Start: 40}}, Producers: producers.Snapshot()}

	for _, origin := range []local.Origin{{}, restored} {
		for n, created := 1, false; !created; n++ {
			disk := memfs.New()
			disk.CutAt(n)
			created = local.Create(poolOn(disk), dir, topicID, origin) == nil
			for seed := range uint64(20) {
				f, want := &fixture{t: t, disk: disk.AfterPowerCut(seed)}, origin
				if _, err := local.TopicID(f.disk, dir); !created && (errors.Is(err, local.ErrUnborn) || errors.Is(err, fs.ErrNotExist)) {
					want = local.Origin{}
					must(t, local.Create(poolOn(f.disk), dir, topicID, want))
				}
				id, err := local.TopicID(f.disk, dir)
				must(t, err, f.tryOpen())
				start, epochs := f.Bounds().Start, f.Epochs()
				a, err := f.Append(slices.Clone(batch), 4, time.Now(), admit)
				if err != nil || id != topicID || start != want.Offset || !slices.Equal(epochs, want.Epochs) || a.Repeated != (want.Producers != nil) {
					t.Fatalf("cut at %d, seed %d: id %x, start %d, epochs %v, append %+v, %v", n, seed, id, start, epochs, a, err)
				}
			}
		}
	}
}

func TestADirectoryWithRecordsIsNeverTakenForUnborn(t *testing.T) {
	f := newFixture(t).add(1)
	for range 2 {
		before := f.files()
		if err := local.Create(poolOn(f.disk), dir, [16]byte{1}, local.Origin{}); !errors.Is(err, fs.ErrExist) || !maps.Equal(f.files(), before) {
			t.Fatalf("Create gives %v, or changed files", err)
		}
		must(t, f.disk.RemoveAll(dir+"/partition.metadata"))
	}
	if _, err := local.TopicID(f.disk, dir); err == nil || errors.Is(err, local.ErrUnborn) {
		t.Fatalf("without an id: %v", err)
	}
	f.write(dir+"/partition.metadata", "version: 0\ntopic_id: AAAA")
	_, err := local.TopicID(f.disk, dir)
	if _, damaged := errors.AsType[*segment.CorruptError](err); !damaged {
		t.Fatalf("with a short id: %v", err)
	}
}
