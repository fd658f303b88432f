package tier

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/store"
)

// audit verifies the log from the bucket alone.
func (r *rig) audit(how *Verification) VerifiedLog {
	r.t.Helper()
	reader := NewArchiveReader(&link{cloud: r.cloud}, clusterID)
	logs, err := reader.StoredLogs(r.t.Context(), "", [16]byte{})
	r.must(err)
	if len(logs) == 0 {
		return VerifiedLog{}
	}
	equal(r.t, "the log in the bucket", logs[0].ID, orders)
	verified, err := reader.Verify(r.t.Context(), logs, how)
	r.must(err)
	return verified[0]
}

func (r *rig) expectSound(what string) VerifiedLog {
	r.t.Helper()
	v := r.audit(&Verification{Deep: true, Grace: time.Minute, Patience: time.Second})
	if len(v.Findings) > 0 || v.Orphans.Objects > 0 {
		r.t.Fatalf("%s: %+v", what, v)
	}
	return v
}

// spoil changes an object, and lets the cloud know that the test did.
func (r *rig) spoil(key string, change func([]byte) []byte) {
	r.overwrite(key, change(slices.Clone(r.object(key))))
	r.locked(func() { r.lost[key] = true })
}

func flipAt(position int) func([]byte) []byte {
	return func(data []byte) []byte {
		data[(position+len(data))%len(data)] ^= 1
		return data
	}
}

func removed([]byte) []byte { return nil }

var harms = map[string]func([]byte) []byte{
	"flipped":   flipAt(-10),
	"missing":   removed,
	"truncated": func(data []byte) []byte { return data[:len(data)/2] },
}

// fillBlocks appends batches of one record and a block each.
func (r *rig) fillBlocks(n int) {
	for range n {
		r.append(record.Build(record.None, nil, record.Record{Timestamp: r.end(), Value: make([]byte, 600<<10)}))
	}
}

func roomy() LogConfig {
	cfg := tiered
	cfg.SegmentBytes = 64 << 20
	return cfg
}

func TestVerifyFindsWhateverIsDoneToAnObject(t *testing.T) {
	kinds := map[string]string{"log": "segment", "meta": "index", "page": "page", "manifest": "manifest"}
	for kind, e := range exhibits {
		t.Run(kind, func(t *testing.T) {
			twin := twinOf(t, e.batches, e.key)
			simulate(t, segmentPerBatch(), func(t *testing.T, r *rig) {
				r.mould(1, e.batches)
				r.stop()
				equal(t, "the end", r.expectSound("at first").End, r.end())
				key := e.key(r)
				sound := r.object(key)
				for how, spoilt := range spoilings(sound, r.object(e.other(r)), twin, int(seeds(3, 200))) {
					r.overwrite(key, spoilt)
					want := Finding{Problem: Damaged, Key: key, Kind: kinds[kind], From: e.from, To: e.to}
					if spoilt == nil {
						want.Problem = Missing
					}
					if kind == "manifest" {
						if want.From, want.To = 0, 0; spoilt == nil {
							want.Key, want.Kind = r.dirs[orders], "partition"
						}
					}
					for _, deep := range []bool{false, true} {
						v := r.audit(&Verification{Deep: deep})
						if !deep && kind == "log" && len(spoilt) == len(sound) {
							equal(t, how+": findings by size alone", len(v.Findings), 0)
							continue
						}
						if len(v.Findings) != 1 || v.Orphans.Objects > 0 {
							t.Fatalf("%s, deep %v: %+v", how, deep, v)
						}
						if got := v.Findings[0]; strings.Contains(got.Err.Error(), "version") && got.Problem == Unchecked {
							continue // No checksum covers the version, so it may read as a later one.
						}
						v.Findings[0].Err = nil
						equal(t, fmt.Sprintf("%s, deep %v", how, deep), v.Findings[0], want)
					}
				}
			})
		})
	}
}

func TestVerifyNamesOnlyTheOffsetsThatAreLost(t *testing.T) {
	simulate(t, roomy(), func(t *testing.T, r *rig) {
		r.fillBlocks(5)
		r.makeCold()
		r.stop()
		key := r.keys(".log")[0]
		sound, block := r.object(key), len(r.batches[0])
		for how, c := range map[string]struct {
			data     []byte
			from, to int64
		}{
			"a bit":         {flipAt(2*block + 100)(slices.Clone(sound)), 2, 3},
			"two bits":      {flipAt(block)(flipAt(3 * block)(slices.Clone(sound))), 1, 4},
			"cut in":        {sound[:3*block+5], 3, 5},
			"cut between":   {sound[:3*block], 3, 5},
			"with a suffix": {append(slices.Clone(sound), 0), 5, 5},
		} {
			r.overwrite(key, c.data)
			for _, deep := range []bool{true, len(c.data) == len(sound)} {
				found := r.audit(&Verification{Deep: deep}).Findings
				if len(found) != 1 || found[0].From != c.from || found[0].To != c.to || found[0].Problem != Damaged {
					t.Errorf("%s, deep %v: %+v", how, deep, found)
				}
			}
		}
	})
}

func TestAnOlderManifestDoesNotExcuseTheNewest(t *testing.T) {
	for how, key := range map[string]func(*rig) string{"the manifest": committedManifest, "what it adds": nth(".log", 1)} {
		simulate(t, segmentPerBatch(), func(t *testing.T, r *rig) {
			for range 2 {
				r.fill(1)
				r.roll()
				pass(deleteDelay / 4)
			}
			r.stop()
			equal(t, "manifests", len(r.keys("manifest.")), 2)
			if r.spoil(key(r), flipAt(-10)); how != "the manifest" {
				r.spoil(key(r), removed)
			}
			equal(t, how+": faults", r.audit(&Verification{Grace: time.Minute}).Lost, 1)
		})
	}
}

func TestAFailingStoreIsNotTakenForDamage(t *testing.T) {
	simulate(t, segmentPerBatch(), func(t *testing.T, r *rig) {
		r.mould(1, 300)
		r.stop()
		for _, suffix := range []string{".log", ".meta", ".json", path.Base(r.keys("/page.")[0])} {
			r.inject(failing("get", suffix, errDown))
			before := r.count("get")
			if v := r.audit(&Verification{Deep: true}); v.Lost > 0 || v.Unchecked == 0 || v.Orphans.Objects > 0 {
				t.Errorf("with no %s: %d lost, %d unchecked, %+v", suffix, v.Lost, v.Unchecked, v.Orphans)
			}
			if gets := r.count("get") - before; suffix == ".meta" && gets > 300 {
				t.Errorf("it goes on asking a store that fails: %d GETs", gets)
			}
		}
	})
}

func TestWhatIsSpoiltOnItsWayIsReadAgain(t *testing.T) {
	for kind, e := range exhibits {
		simulate(t, segmentPerBatch(), func(_ *testing.T, r *rig) {
			r.mould(1, e.batches)
			r.stop()
			key, reads := e.key(r), 0
			sound := r.object(key)
			r.inject(func(op, k string) error {
				if op == "get" && k == key {
					if reads, r.objects[key] = reads+1, sound; reads == 1 {
						r.objects[key] = flipAt(-10)(slices.Clone(sound))
					}
				}
				return nil
			})
			equal(t, kind+": segments", r.expectSound(kind).Segments, e.batches)
		})
	}
}

// renew replaces the segment that holds an offset by a copy, as merging and compaction do.
func (r *rig) renew(offset int64) {
	rw, err := r.log.beginRewrite(r.t.Context())
	if err != nil {
		return
	}
	defer rw.end()
	for e, err := range rw.segments(offset) {
		var made manifest.Entry
		if err == nil {
			made, err = rw.replicate(r.log.view().hot, e)
		}
		if err == nil {
			_ = rw.exchange(manifest.Exchange{Swaps: []manifest.Swap{{Old: manifest.Entries{e}, New: manifest.Entries{made}}}})
		}
		return
	}
}

// The reads are slow enough for objects to be swept between a manifest and their turn.
func TestVerifyRaisesNoAlarmBesideALeaderAtWork(t *testing.T) {
	simulate(t, segmentPerBatch(), func(t *testing.T, r *rig) {
		r.fill(220)
		settle()
		var work sync.WaitGroup
		done := make(chan struct{})
		work.Go(func() {
			defer close(done)
			for round := range int64(seeds(60, 200)) {
				r.fill(1)
				r.renew(2*round + 37*round%400)
				_, err := r.log.DeleteBefore(t.Context(), 2*round)
				r.must(err)
				if time.Sleep(deleteDelay / 5); round%20 == 19 {
					r.elect()
				}
			}
		})
		slow := &dawdler{link: &link{cloud: r.cloud}, delay: deleteDelay / 4}
		reader, logs := NewArchiveReader(slow, clusterID), []StoredLog{{ID: orders}}
		for over := false; !over; {
			verified, err := reader.Verify(t.Context(), logs, &Verification{Deep: true, Grace: 4 * deleteDelay})
			r.must(err)
			if v := verified[0]; len(v.Findings) > 0 || v.Orphans.Objects > 0 {
				t.Errorf("a false alarm: %+v", v)
			}
			select {
			case <-done:
				over = true
			default:
			}
		}
		work.Wait()
		if slow.missed.Load() == 0 {
			t.Error("no object was swept before its turn, so this proves nothing")
		}
	})
}

func TestOrphansAreWhatIsOldAndLongUnlisted(t *testing.T) {
	simulate(t, segmentPerBatch(), func(t *testing.T, r *rig) {
		r.fill(6)
		pass(time.Hour)
		_, err := r.log.DeleteBefore(t.Context(), 4)
		r.must(err)
		pass(deleteDelay / 2)
		r.stop()
		unswept := len(r.orphans())
		equal(t, "objects that await the sweep", unswept, 5)
		r.expectSound("lately unlisted")

		beyond := r.dirs[orders] + manifest.SegmentName(r.end(), 9) + ".log"
		r.overwrite(beyond, []byte("x"))
		r.overwrite(r.dirs[orders]+"README", []byte("not Firn's"))
		r.locked(func() { r.cloud.stored[beyond] = time.Now() })
		r.expectSound("young")

		pass(time.Hour)
		v := r.audit(&Verification{Grace: time.Minute})
		if v.Orphans.Objects != unswept+1 || !v.Orphans.Beyond || !slices.Contains(v.Orphans.Keys, beyond) || len(v.Findings) > 0 {
			t.Fatalf("got %+v", v)
		}
	})
}

func TestAFirstUploadIsNotTakenForALostManifest(t *testing.T) {
	simulate(t, segmentPerBatch(), func(t *testing.T, r *rig) {
		how := &Verification{Grace: time.Hour, Patience: time.Minute}
		r.inject(failing("put", ".log", errDown))
		r.fill(2)
		pass(deleteDelay / 2)
		equal(t, "findings while the batches are on their way", len(r.audit(how).Findings), 0)

		r.stop()
		r.locked(func() { clear(r.objects) })
		r.inject(failing("put", ".json", errDown))
		r.start()
		pass(deleteDelay / 2)
		equal(t, "unchecked, with no patience", r.audit(&Verification{Grace: time.Hour}).Unchecked, 1)
		time.AfterFunc(5*time.Second, func() { r.inject(nil) })
		if v := r.audit(how); len(v.Findings) > 0 {
			t.Fatalf("got %+v", v)
		}
	})
}

func TestVerifyFindsOffsetsThatNoSegmentIsListedFor(t *testing.T) {
	simulate(t, segmentPerBatch(), func(t *testing.T, r *rig) {
		r.mould(1, 4)
		r.stop()
		key := committedManifest(r)
		m, err := manifest.Decode(key, r.object(key))
		r.must(err)
		m.Entries = m.Entries[2:]
		r.overwrite(key, m.Encode())
		found := r.audit(&Verification{Grace: math.MaxInt64}).Findings
		if len(found) != 1 || found[0].Problem != Gap || found[0].From != 0 || found[0].To != 4 {
			t.Fatalf("got %+v", found)
		}
	})
}

// dawdler is a link whose GETs take longer.
type dawdler struct {
	*link
	delay  time.Duration
	missed atomic.Int64
}

func (d *dawdler) Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	time.Sleep(d.delay)
	body, err := d.link.Get(ctx, key, offset, length)
	if errors.Is(err, store.ErrNotFound) {
		d.missed.Add(1)
	}
	return body, err
}
