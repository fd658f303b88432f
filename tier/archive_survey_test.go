package tier

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/segment"
	"github.com/firn/firn/tier/store"
)

// outsider reads the rig's bucket as another process would.
func (r *rig) outsider() *ArchiveReader { return NewArchiveReader(&link{cloud: r.cloud}, clusterID) }

func (r *rig) archived() ArchivedLog {
	r.t.Helper()
	l, err := r.outsider().Log(r.t.Context(), orders)
	r.must(err)
	return l
}

// shelve puts a manifest that nobody commits in the partition's directory.
func (r *rig) shelve(epoch int32, sequence int64, m manifest.Manifest) string {
	m.Name, m.Sequence = fmt.Sprintf("manifest.%d.%d-%s.json", epoch, sequence, manifest.Nonce()), sequence
	r.locked(func() { r.objects[r.dirs[orders]+m.Name] = m.Encode() })
	return m.Name
}

func (r *rig) bucketNow() (objects map[string][]byte) {
	r.locked(func() { objects = maps.Clone(r.objects) })
	return objects
}

// swapBucketAt has the bucket hold before, and from the nth call on after. It returns
// whether that call has come.
func (r *rig) swapBucketAt(n int, before, after map[string][]byte) (swapped func() bool) {
	r.locked(func() { r.objects = before })
	r.inject(func(string, string) error {
		if n--; n == 0 {
			r.objects = after
		}
		return nil
	})
	return func() bool { return n <= 0 }
}

func TestTheArchiveShowsALogAsItsPointerDoes(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		if l := r.archived(); l.Pointer != (Pointer{}) || l.End != 0 || l.Newest != -1 || l.Epoch != -1 || l.Damage != nil {
			t.Fatalf("a log that has uploaded nothing is %+v", l)
		}
		r.fill(10)
		r.elect()
		r.deleteBefore(7)
		r.makeCold()
		l := r.archived()
		equal(t, "the pointer", l.Pointer, r.state(orders).Pointer)
		equal(t, "the log", fmt.Sprint(l.Start, l.End, l.Newest, l.Epoch, l.Cut, l.Skipped, l.Damage), "7 20 19 2 [] [] <nil>")
	})
}

func TestTheHighestWholeManifestIsByEpochAndThenSequence(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		r.fill(6)
		r.makeCold()
		r.stop()
		m := *r.archived().manifest
		expect := func(name string, skipped int) {
			t.Helper()
			l := r.archived()
			r.must(l.Damage)
			equal(t, "the manifest", l.Pointer.Manifest, name)
			equal(t, "the manifests passed over", len(l.Skipped), skipped)
		}
		r.shelve(1, 9, m)
		expect(r.shelve(1, 10, m), 0)
		r.shelve(9, 50, m)
		highest := r.shelve(10, 2, m)
		expect(highest, 0)

		// Of two with one rank, the one that reaches further, whichever is listed first.
		short := m
		short.Entries, short.Added, short.Start = m.Entries[:1], nil, 1
		short.End = short.Entries[0].End
		for range 8 {
			r.shelve(10, 2, short)
		}
		expect(highest, 0)
		equal(t, "the log start", r.archived().Start, 1)

		for i, lacked := range []string{manifest.SegmentName(12, 11) + ".log", m.Entries[0].Name + ".other", "page.x.json"} {
			m.Added = append(m.Entries[0].Objects(), lacked)
			r.shelve(11, int64(i+1), m)
			expect(highest, i+1)
			mentions(t, r.archived().Skipped[0], lacked)
		}
		equal(t, "the highest epoch", r.archived().Epoch, 11)
	})
}

func TestDamageIsReportedWithWhatIsLeft(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		r.fill(6)
		r.makeCold()
		r.stop()
		sound, committed := r.bucketNow(), r.archived()
		last := committed.manifest.Entries[len(committed.manifest.Entries)-1]
		flip := func(name string) string {
			data := slices.Clone(r.object(committed.dir + name))
			data[len(data)/2] ^= 1
			r.overwrite(committed.dir+name, data)
			return name
		}
		for what, spoil := range map[string]func() string{
			"a higher manifest":    func() string { return flip(r.shelve(7, 1, *committed.manifest)) },
			"the state at the end": func() string { return flip(last.Meta()) },
			"an added object": func() string {
				r.locked(func() { delete(r.objects, committed.dir+last.Log()) })
				return last.Log()
			},
		} {
			r.locked(func() { r.objects = maps.Clone(sound) })
			name := spoil()
			l := r.archived()
			mentions(t, l.Damage, name)
			equal(t, "with damage to "+what+", the pointer", l.Pointer, committed.Pointer)
		}

		flip(committed.Pointer.Manifest)
		mentions(t, r.archived().Damage, committed.Pointer.Manifest)

		r.overwrite(committed.dir+committed.Pointer.Manifest, fmt.Appendf(nil, `{"version":%d}`, manifest.Version+1))
		_, err := r.outsider().Log(t.Context(), orders)
		equal(t, "a later format is refused", errors.Is(err, segment.ErrLaterFormat), true)
	})
}

func TestAFailedCallIsNeverTakenForAbsence(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		r.fill(6)
		r.makeCold()
		r.must(r.engine.Archive().Describe(t.Context(), 1, []byte(`{"version":1}`)))
		r.stop()
		m := *r.archived().manifest
		m.Added = []string{"absent.log"}
		r.shelve(5, 1, m)
		ctx, reader := t.Context(), r.outsider()
		for what, read := range map[string]func() error{
			"clusters":    func() error { _, err := ArchivedClusters(ctx, reader.store); return err },
			"generations": func() error { _, err := reader.Generations(ctx); return err },
			"description": func() error { _, err := reader.Description(ctx); return err },
			"survey":      func() error { _, err := reader.Survey(ctx, []ID{orders}); return err },
		} {
			for n, left := 1, 0; left <= 0; n++ {
				left = n
				r.inject(func(op, key string) error {
					if op != "get" && op != "list" {
						t.Errorf("reading the %s calls %s on %s", what, op, key)
					}
					if left--; left == 0 {
						return errDown
					}
					return nil
				})
				if err := read(); errors.Is(err, errDown) != (left <= 0) {
					t.Fatalf("with call %d failed, reading the %s gives %v", n, what, err)
				}
			}
		}
	})
}

func TestASurveyKeepsUpWithAClusterThatDeletes(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		moveOn := func(revision int64) (map[string][]byte, Pointer) {
			r.deleteBefore(r.end())
			r.fill(6)
			r.makeCold()
			r.must(r.engine.Archive().Describe(t.Context(), revision, []byte(`{"version":1}`)))
			r.must(r.engine.Archive().PruneDescriptions(t.Context(), revision))
			return r.bucketNow(), r.state(orders).Pointer
		}
		before, first := moveOn(9)
		after, second := moveOn(10)
		r.stop()
		for n, swapped := 1, func() bool { return true }; swapped(); n++ {
			swapped = r.swapBucketAt(n, before, after)
			d, err := r.outsider().Description(t.Context())
			l := r.archived()
			if err != nil || d.Body == nil || l.Damage != nil || l.Skipped != nil || l.Pointer != first && l.Pointer != second {
				t.Fatalf("with all replaced at call %d, there is %+v (%v) and %+v", n, d, err, l)
			}
		}
	})
}

func TestTheNewestDescriptionIsByGenerationAndThenRevision(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		d, err := r.outsider().Description(t.Context())
		r.must(err)
		equal(t, "the description of a new cluster", d.Key, "")

		r.fill(3)
		r.makeCold()
		r.stop()
		_, err = r.outsider().Description(t.Context())
		equal(t, "objects without a description are refused", errors.Is(err, ErrUndescribed), true)

		for _, name := range []string{"cluster/0.900-a.json", "cluster/9.50-a.json", "cluster/10.9-a.json", "cluster/10.10-a.json", "cluster/notes",
			"generation/9", "generation/10", "generation/11.token", "../other/generation/0", "../logs/today"} {
			r.overwrite(path.Join(clusterID, name), []byte(name))
		}
		d, err = r.outsider().Description(t.Context())
		r.must(err)
		equal(t, "the description", fmt.Sprint(d.Generation, d.Revision, " ", string(d.Body)), "10 10 cluster/10.10-a.json")
		generations, err := r.outsider().Generations(t.Context())
		r.must(err)
		equal(t, "the generations", fmt.Sprint(generations), "[0 9 10]")
		clusters, err := ArchivedClusters(t.Context(), r.outsider().store)
		r.must(err)
		equal(t, "the clusters", fmt.Sprint(clusters), "[cluster other]")
	})
}

func TestATransactionThatTheEndCutsKeepsItsOutcome(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		for _, id := range []int64{9, 4, 6} {
			r.append(within(id))
		}
		r.mark(record.Marker{ProducerID: 6})
		r.roll()
		r.mark(record.Marker{ProducerID: 4, Commit: true})
		r.mark(record.Marker{ProducerID: 9})
		settle()
		l := r.archived()
		equal(t, "the end, the cut transactions and the highest producer", fmt.Sprint(l.End, l.Cut, l.HighestProducer), "4 [{{9 0} true} {{4 1} false}] 9")

		r.deleteBefore(4) // The state then moves into the manifest.
		settle()
		equal(t, "the cut transactions", fmt.Sprint(r.archived().Cut), fmt.Sprint(l.Cut))
		r.deleteBefore(5)
		settle()
		if l = r.archived(); len(l.Cut) > 0 && l.Start > l.Pointer.End {
			t.Errorf("a log that starts beyond its tiered end is %+v", l)
		}
	})
}

func TestAThousandLongLogsAreSurveyedInAFewRoundTrips(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		r.fill(60)
		r.makeCold()
		r.fill(3)
		r.makeCold()
		r.stop()
		// Every partition's objects are those of the first.
		reader, ids := NewArchiveReader(sameShelf{&link{cloud: r.cloud}}, clusterID), make([]ID, 1000)
		for i := range ids {
			ids[i] = ID{orders.Topic, orders.TopicID, int32(i)}
		}
		calls := 0
		r.inject(func(op, key string) error {
			if calls++; op == "get" && strings.HasSuffix(key, ".log") || op == "list" && strings.HasSuffix(key, "/") {
				t.Errorf("a survey calls %s on %s", op, key)
			}
			return nil
		})
		began := time.Now()
		logs, err := reader.Survey(t.Context(), ids)
		r.must(err)
		if trips := time.Since(began) / (2 * latency); trips > 40 || trips < 4*1000/128 || calls > 4*len(ids) {
			t.Errorf("it took %d calls, and the time of %d", calls, trips)
		}
		for i, l := range logs {
			if l.ID != ids[i] || l.End != r.end() || l.Damage != nil {
				t.Fatalf("log %d is %+v", i, l)
			}
		}
	})
}

// sameShelf shows every partition of a topic the objects of partition 0.
type sameShelf struct{ *link }

func (s sameShelf) Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	return s.link.Get(ctx, path.Join(key, "../../0", path.Base(key)), offset, length)
}

func (s sameShelf) ListPage(ctx context.Context, dir, stem, cursor string) ([]store.Object, string, error) {
	page, next, err := s.link.ListPage(ctx, path.Join(dir, "../0")+"/", stem, cursor)
	for i, o := range page {
		page[i].Key = dir + path.Base(o.Key)
	}
	return page, next, err
}
