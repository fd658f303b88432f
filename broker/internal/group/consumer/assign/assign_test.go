package assign

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func topic(letter byte, partitions int32) Topic { return Topic{[16]byte{letter}, partitions} }

// show writes shares as "a0 a1 | b0".
func show(shares [][]Partition) string {
	var members []string
	for _, share := range shares {
		var names []string
		for _, p := range share {
			names = append(names, fmt.Sprintf("%c%d", p.Topic[0], p.Index))
		}
		members = append(members, strings.Join(names, " "))
	}
	return strings.Join(members, " | ")
}

func parse(share string) (partitions []Partition) {
	for name := range strings.FieldsSeq(share) {
		partitions = append(partitions, Partition{[16]byte{name[0]}, int32(name[1] - '0')})
	}
	return partitions
}

func TestShares(t *testing.T) {
	a, ab := []Topic{topic('a', 3)}, []Topic{topic('a', 3), topic('b', 3)}
	for name, tc := range map[string]struct {
		assignor string
		members  []Member
		want     string
	}{
		"range cuts equal topics alike": {"range", []Member{{ID: "1", Topics: ab}, {ID: "2", Topics: ab}}, "a0 a1 b0 b1 | a2 b2"},
		"range cuts among subscribers":  {"range", []Member{{ID: "1", Topics: a}, {ID: "2", Topics: ab}}, "a0 a1 | a2 b0 b1 b2"},
		"range puts static members first": {"range", []Member{
			{ID: "1", Topics: a}, {ID: "2", Instance: "y", Topics: a}, {ID: "3", Instance: "x", Topics: a},
		}, "a2 | a1 | a0"},
		"uniform spreads each topic": {"uniform", []Member{{ID: "1", Topics: ab}, {ID: "2", Topics: ab}}, "a0 a2 b1 | a1 b0 b2"},
		"uniform takes from each topic": {"uniform", []Member{
			{ID: "1", Topics: ab, Previous: parse("a0 a1 a2 b0 b1 b2")}, {ID: "2", Topics: ab},
		}, "a0 a1 b0 | a2 b1 b2"},
		"uniform makes up for a narrow subscription": {"uniform", []Member{{ID: "1", Topics: ab}, {ID: "2", Topics: a}}, "b0 b1 b2 | a0 a1 a2"},
		"uniform drops what is gone":                 {"uniform", []Member{{ID: "1", Topics: a, Previous: parse("a2 a7 b0")}}, "a0 a1 a2"},
		"uniform leaves the surplus idle": {"uniform", []Member{
			{ID: "1", Topics: a}, {ID: "2", Topics: a, Previous: parse("a2")},
			{ID: "3", Topics: a, Previous: parse("a1")}, {ID: "4", Topics: a, Previous: parse("a0")},
		}, " | a2 | a1 | a0"},
	} {
		if got := show(Named(tc.assignor)(tc.members)); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

// drawGroup makes members whose previous shares have nothing to do with what they
// subscribe to now.
func drawGroup(t *rapid.T, equal bool) []Member {
	members := make([]Member, rapid.IntRange(1, 12).Draw(t, "members"))
	for i := range members {
		members[i].ID = fmt.Sprint("member-", i)
		if rapid.Bool().Draw(t, "static") {
			members[i].Instance = fmt.Sprint("instance-", len(members)-i)
		}
	}
	for n := range rapid.IntRange(1, 6).Draw(t, "topics") {
		next := topic('a'+byte(n), rapid.Int32Range(1, 20).Draw(t, "partitions"))
		for i := range members {
			if equal || rapid.Bool().Draw(t, "subscribes") {
				members[i].Topics = append(members[i].Topics, next)
			}
		}
		for index := range next.Partitions + 1 {
			if i := rapid.IntRange(-1, len(members)-1).Draw(t, "owner"); i >= 0 {
				members[i].Previous = append(members[i].Previous, Partition{next.ID, index})
			}
		}
	}
	return members
}

func (m Member) mayHave(p Partition) bool {
	return slices.ContainsFunc(m.Topics, func(t Topic) bool { return t.ID == p.Topic && p.Index < t.Partitions })
}

func eachAssignor(t *testing.T, check func(*rapid.T, Assignor, []Member)) {
	for _, name := range []string{"uniform", "range"} {
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) { check(t, Named(name), drawGroup(t, rapid.Bool().Draw(t, "equal"))) }))
	}
}

func TestEachPartitionGoesToOneSubscriber(t *testing.T) {
	eachAssignor(t, func(t *rapid.T, assignor Assignor, members []Member) {
		shares, owners := assignor(members), map[Partition]int{}
		for i, share := range shares {
			for _, p := range share {
				if owners[p]++; !members[i].mayHave(p) || !slices.IsSortedFunc(share, Compare) {
					t.Fatalf("member %d has a partition that it should not, or out of order: %s", i, show(shares))
				}
			}
		}
		for _, m := range members {
			for _, topic := range m.Topics {
				for index := range topic.Partitions {
					if n := owners[Partition{topic.ID, index}]; n != 1 {
						t.Fatalf("%c%d has %d owners: %s", topic.ID[0], index, n, show(shares))
					}
				}
			}
		}
	})
}

func TestNeitherOrderNorAStaticMembersIDMatters(t *testing.T) {
	eachAssignor(t, func(t *rapid.T, assignor Assignor, members []Member) {
		want := assignor(members)
		slices.Reverse(members)
		for i, m := range members {
			slices.Reverse(m.Topics)
			slices.Reverse(m.Previous)
			if m.Instance != "" {
				members[i].ID = fmt.Sprint("successor-", i)
			}
		}
		got := assignor(members)
		if slices.Reverse(got); !reflect.DeepEqual(got, want) {
			t.Fatalf("got %s, and before %s", show(got), show(want))
		}
	})
}

func TestASecondRunMovesNothing(t *testing.T) {
	eachAssignor(t, func(t *rapid.T, assignor Assignor, members []Member) {
		want := assignor(members)
		for i := range members {
			members[i].Previous = want[i]
		}
		if got := assignor(members); !reflect.DeepEqual(got, want) {
			t.Fatalf("got %s, and before %s", show(got), show(want))
		}
	})
}

func TestUniformLeavesNoMoveThatWouldEvenThingsOut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		members := drawGroup(t, rapid.Bool().Draw(t, "equal"))
		shares := Uniform(members)
		for rich, share := range shares {
			for poor, m := range members {
				if len(share) > len(shares[poor])+1 && slices.ContainsFunc(share, m.mayHave) {
					t.Fatalf("member %d could give to member %d: %s", rich, poor, show(shares))
				}
			}
		}
	})
}

func TestUniformKeepsAllItCanAmongEqualSubscriptions(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		members := drawGroup(t, true)
		shares := Uniform(members)
		total := len(slices.Concat(shares...))
		quota, spare := total/len(members), total%len(members)
		kept, keepable := 0, 0
		for i, m := range members {
			valid := slices.DeleteFunc(m.Previous, func(p Partition) bool { return !m.mayHave(p) })
			if keepable += min(len(valid), quota); len(valid) > quota && spare > 0 {
				keepable, spare = keepable+1, spare-1
			}
			for _, p := range valid {
				if slices.Contains(shares[i], p) {
					kept++
				}
			}
		}
		if kept != keepable {
			t.Fatalf("%d partitions stayed where they were, and %d could have: %s", kept, keepable, show(shares))
		}
	})
}

func TestRangeCutsEvenlyAndTwinTopicsAlike(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		partitions := rapid.Int32Range(1, 40).Draw(t, "partitions")
		members := drawGroup(t, false)
		for i := range members {
			members[i].Topics = append(members[i].Topics, topic('x', partitions), topic('y', partitions))
		}
		shares := Range(members)
		for i, share := range shares {
			runs := map[byte][]int32{}
			for _, p := range share {
				runs[p.Topic[0]] = append(runs[p.Topic[0]], p.Index)
			}
			if surplus := len(runs['x']) - int(partitions)/len(members); surplus < 0 || surplus > 1 || !slices.Equal(runs['x'], runs['y']) {
				t.Fatalf("member %d has an odd share of x and y: %s", i, show(shares))
			}
		}
	})
}

// BenchmarkAssign has one more member join 999 that share 100 topics of 100 partitions.
func BenchmarkAssign(b *testing.B) {
	for _, name := range []string{"uniform", "range"} {
		for _, percent := range []int{100, 50} {
			b.Run(fmt.Sprintf("%s/subscribed=%d%%", name, percent), func(b *testing.B) {
				random, members := rand.New(rand.NewPCG(1, 1)), make([]Member, 1000)
				for i := range members {
					members[i].ID = fmt.Sprint(i)
					for n := range byte(100) {
						if random.IntN(100) < percent {
							members[i].Topics = append(members[i].Topics, topic(n, 100))
						}
					}
				}
				for i, share := range Named(name)(members[:999]) {
					members[i].Previous = share
				}
				for b.Loop() {
					Named(name)(members)
				}
			})
		}
	}
}
