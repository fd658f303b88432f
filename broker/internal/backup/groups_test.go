package backup

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/firn/firn/broker/internal/group"
	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/tier/store"
)

// shelf is the objects of an offsets topic, in a world's bucket.
type shelf struct {
	*world
	stored map[string][]byte
	gets   int
	listed func() // follows each listing
}

func newShelf(w *world) *shelf {
	return &shelf{world: w, stored: map[string][]byte{}, listed: func() {}}
}

func (s *shelf) Key(name string) string { return "groups/" + name }

func (s *shelf) List(context.Context) (names []string, err error) {
	err = s.store(func() {
		names = slices.Collect(maps.Keys(s.stored))
		s.listed()
	})
	return names, err
}

func (s *shelf) Get(_ context.Context, name string) (body []byte, err error) {
	if err = s.store(func() { body, s.gets = s.stored[name], s.gets+1 }); err == nil && body == nil {
		err = store.ErrNotFound
	}
	return body, err
}

func (s *shelf) Put(_ context.Context, name string, body []byte) error {
	return s.store(func() {
		if s.stored[name] != nil {
			panic("a key is used twice")
		}
		s.stored[name] = body
	})
}

func (s *shelf) Delete(_ context.Context, doomed func(string) bool) (int, error) {
	return 0, s.store(func() { maps.DeleteFunc(s.stored, func(name string, _ []byte) bool { return doomed(name) }) })
}

// copies stands for partitions' offsets by a word.
func copies(word string, partitions ...int32) map[int32]group.Copy {
	all := map[int32]group.Copy{}
	for _, p := range partitions {
		all[p] = group.Copy{Taken: 1, Batches: []byte(word)}
	}
	return all
}

// put returns the name of the one object that it stores.
func (s *shelf) put(r rank, word string, partitions ...int32) string {
	name := nameGroups(r, partitions)[0]
	s.do(func() { s.stored[name.String()] = encodeGroups(name, copies(word, partitions...)) })
	return name.String()
}

// restorable returns what a restore would find, as "0:old 1:new".
func (s *shelf) restorable(generation int32) string {
	saved, err := ReadGroups(context.Background(), s, generation)
	if err != nil {
		return err.Error()
	}
	var found []string
	for _, p := range slices.Sorted(maps.Keys(saved.Copies)) {
		found = append(found, fmt.Sprintf("%d:%s", p, saved.Copies[p].Batches))
	}
	for _, d := range saved.Damage {
		found = append(found, "damaged:"+d.Key)
	}
	return strings.Join(found, " ")
}

func (s *shelf) expectRestorable(t *testing.T, generation int32, want string) {
	t.Helper()
	if got := s.restorable(generation); got != want {
		t.Fatalf("a restore finds %q, want %q", got, want)
	}
}

func onShelf(t *testing.T, test func(*testing.T, *shelf, *Groups, meta.TopicID)) {
	simulate(t, false, func(t *testing.T, w *world) {
		s := newShelf(w)
		test(t, s, w.KeepGroups(func(meta.TopicID) GroupObjects { return s }), w.create(group.Topic, 0).ID)
	})
}

func mustSave(t *testing.T, g *Groups, topic meta.TopicID, revision int64, copies map[int32]group.Copy) {
	t.Helper()
	if err := g.Save(t.Context(), topic, revision, copies); err != nil {
		t.Fatal(err)
	}
}

func TestOffsetsFollowADescriptionAndShareAnObject(t *testing.T) {
	onShelf(t, func(t *testing.T, s *shelf, g *Groups, topic meta.TopicID) {
		mustSave(t, g, topic, 5, copies("x", 0, 49, 63))
		s.after(t, 0, "a description and one object are written", func() bool { return s.writes == 1 && len(s.stored) == 1 })
		mustSave(t, g, topic, 5, copies("y", 63, 64, 1000))
		s.after(t, 0, "each window has an object", func() bool { return len(s.stored) == 4 })
		s.expectRestorable(t, 0, "0:x 49:x 63:y 64:y 1000:y")
	})
}

func TestReplacedOffsetsGoAfterTheDelayAndThenTheStoreRests(t *testing.T) {
	onShelf(t, func(t *testing.T, s *shelf, g *Groups, topic meta.TopicID) {
		s.do(func() { s.stored["notes.txt"] = []byte("an operator's") })
		mustSave(t, g, topic, 5, copies("first", 0, 1))
		mustSave(t, g, topic, 5, copies("second", 0))
		mustSave(t, g, topic, 5, copies("third", 0))
		s.after(t, delay-time.Second, "all stay for the delay", func() bool { return len(s.stored) == 4 })
		s.do(func() { s.down = true })
		time.Sleep(5 * delay)
		s.do(func() { s.down = false })
		s.after(t, 3*delay, "only the second has gone", func() bool { return len(s.stored) == 3 })
		s.expectRestorable(t, 0, "0:third 1:first")
		tries := s.tries
		s.after(t, time.Hour, "the store gets no call", func() bool { return s.tries == tries })
	})
}

func TestADeposedCoordinatorNeitherWinsNorDeletesItsSuccessorsOffsets(t *testing.T) {
	onShelf(t, func(t *testing.T, s *shelf, g *Groups, topic meta.TopicID) {
		s.put(rank{revision: 6, sequence: 1}, "successor's first", 0)
		s.put(rank{revision: 6, sequence: 2}, "successor", 0)
		s.put(rank{generation: 1}, "restored", 0, 1)
		for range 3 {
			mustSave(t, g, topic, 5, copies("deposed", 0, 1))
		}
		s.after(t, 3*delay, "it has deleted just its own older ones", func() bool { return len(s.stored) == 4 })
		s.expectRestorable(t, 0, "0:successor 1:deposed")
		s.expectRestorable(t, 1, "0:restored 1:restored")
	})
}

func TestASweepChangesNothingThatARestoreFinds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := newShelf(&world{changed: make(chan struct{})})
		var seen groupsListing
		t.Repeat(map[string]func(*rapid.T){
			"put": func(t *rapid.T) {
				r := rank{revision: rapid.Int64Range(0, 3).Draw(t, "revision"), sequence: rapid.Int64Range(0, 2).Draw(t, "sequence")}
				first := rapid.SampledFrom([]int32{0, window}).Draw(t, "first")
				s.put(r, fmt.Sprint(s.tries), rapid.SliceOfN(rapid.Int32Range(first, first+3), 1, 3).Draw(t, "partitions")...)
			},
			"list": func(t *rapid.T) { seen, _ = listGroups(t.Context(), s) },
			"sweep": func(t *rapid.T) {
				before := s.restorable(0)
				_, _ = s.Delete(t.Context(), func(text string) bool { name, _ := parseGroupsName(text); return seen.supersedes(name) })
				if after := s.restorable(0); after != before {
					t.Fatalf("a restore found %q, and now finds %q", before, after)
				}
			},
		})
	})
}

func TestARestoreNamesDamageAndNeverTakesAFailureForAbsence(t *testing.T) {
	s := newShelf(&world{changed: make(chan struct{})})
	older, newer := s.put(rank{revision: 1}, "older", 0), s.put(rank{revision: 2}, "newer", 0, 1)
	sound := s.stored[newer]
	s.expectRestorable(t, 0, "0:newer 1:newer")
	if s.gets != 1 {
		t.Fatalf("%d objects were read, want the newer alone", s.gets)
	}
	spoilt := [][]byte{s.stored[older]}
	for i := range sound {
		flipped := slices.Clone(sound)
		flipped[i] ^= 1
		spoilt = append(spoilt, flipped, sound[:i])
	}
	for _, s.stored[newer] = range spoilt {
		s.expectRestorable(t, 0, "0:older damaged:groups/"+newer)
	}

	later := slices.Clone(sound[:len(sound)-crc32.Size])
	later[len(groupsMagic)+1]++
	s.stored[newer] = sealed(later)
	s.expectRestorable(t, 0, "groups/"+newer+" has format version 2, and this broker reads up to 1: upgrade it")

	s.listed = func() { delete(s.stored, newer) }
	s.expectRestorable(t, 0, "0:older")
	s.listed = func() { s.down = true }
	s.expectRestorable(t, 0, errDown.Error())
}

func TestACoordinatorGetsTheLastAttemptsCopyUntilALaterOneIsSaved(t *testing.T) {
	onShelf(t, func(t *testing.T, s *shelf, g *Groups, topic meta.TopicID) {
		expect := func(partition int32, want string) {
			t.Helper()
			if c, err := g.Restored(t.Context(), topic, partition); err != nil || string(c.Batches) != want {
				t.Fatalf("partition %d gets %q and %v, want %q", partition, c.Batches, err, want)
			}
		}
		if _, err := g.Restored(t.Context(), topic, 0); err == nil || !strings.Contains(err.Error(), "remote.storage.url") {
			t.Fatalf("a bucket without the object gives %v", err)
		}
		var last int32
		for _, attempt := range []int32{1, 2, 10, 9} { // One that was taken over may write on.
			if err := RestoreGroups(t.Context(), s, 0, attempt, copies(fmt.Sprint(attempt), 0, 1, window)); err != nil {
				t.Fatal(err)
			}
			last = max(last, attempt)
			expect(0, fmt.Sprint(last))
		}
		mustSave(t, g, topic, 5, copies("live", 0))
		s.after(t, 3*delay, "the earlier attempts' objects have gone", func() bool { return len(s.stored) == 3 })
		expect(0, "")
		expect(1, "10")
		expect(window, "10")

		s.do(func() { s.down = true })
		if _, err := g.Restored(t.Context(), topic, 1); !errors.Is(err, errDown) {
			t.Fatalf("a store that is down gives %v", err)
		}
	})
}

func sealed(body []byte) []byte {
	return binary.BigEndian.AppendUint32(slices.Clone(body), crc32.Checksum(body, castagnoli))
}

func FuzzGroupsObject(f *testing.F) {
	name := nameGroups(rank{1, 2, 3}, []int32{64, 70})[0]
	data := encodeGroups(name, copies("offsets", 64, 70))
	f.Add(name.String(), data[:len(data)-crc32.Size])
	f.Add("0.1.1.-64.0000000000000001-0000000000000001.offsets", []byte(groupsMagic))
	f.Fuzz(func(t *testing.T, text string, body []byte) {
		name, ok := parseGroupsName(text)
		if !ok {
			return
		}
		copies, err := decodeGroups(text, name, sealed(body))
		for p := range copies {
			if !name.holds(p) {
				t.Fatalf("%s gives partition %d, and does not hold it", text, p)
			}
		}
		if err == nil && len(encodeGroups(name, copies)) != len(body)+crc32.Size {
			t.Fatalf("%x is read as %v", body, copies)
		}
	})
}
