package protocol

import (
	"errors"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// fill gives every string some text, every list two items and every struct a tag.
func fill(v reflect.Value) {
	if tags, ok := v.Addr().Interface().(*kmsg.Tags); ok {
		tags.Set(99, []byte("tag"))
		return
	}
	switch v.Kind() {
	case reflect.String:
		v.SetString("text")
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem())
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		fill(v.Index(0))
		fill(v.Index(1))
	case reflect.Struct:
		for i := range v.NumField() {
			fill(v.Field(i))
		}
	}
}

func filledRequest(key int16) kmsg.Request {
	req := kmsg.RequestForKey(key)
	fill(reflect.ValueOf(req).Elem())
	return req
}

func TestLayoutsStepOverExactlyWhatKmsgEncodes(t *testing.T) {
	for _, api := range kafkaAPIs {
		for version := api.Min; version <= api.Max; version++ {
			for _, req := range []kmsg.Request{api.New(), filledRequest(api.Key)} {
				req.SetVersion(version)
				s := scale{Reader: kbin.Reader{Src: req.AppendTo(nil)}, version: version, flexible: req.IsFlexible()}
				if err := s.weigh(api.layout); api.layout == nil || err != nil || len(s.Src) > 0 {
					t.Errorf("%s version %d: %d bytes are left, and %v", describe(api.Key), version, len(s.Src), err)
				}
			}
		}
	}
}

// listsOf returns the way, by field numbers, to each list in a message.
func listsOf(message reflect.Type) (paths [][]int) {
	for i := range message.NumField() {
		list := message.Field(i).Type
		if list.Kind() != reflect.Slice || list.Elem().Kind() == reflect.Uint8 {
			continue
		}
		paths = append(paths, []int{i})
		if list.Elem().Kind() == reflect.Struct {
			for _, inner := range listsOf(list.Elem()) {
				paths = append(paths, append([]int{i}, inner...))
			}
		}
	}
	return paths
}

// flood puts n of the shortest items into one list of a message.
func flood(message reflect.Value, path []int, n int, tagged bool) {
	list := message.Field(path[0])
	if len(path) > 1 {
		list.Set(reflect.MakeSlice(list.Type(), 1, 1))
		flood(list.Index(0), path[1:], n, tagged)
		return
	}
	list.Set(reflect.MakeSlice(list.Type(), n, n))
	if first := list.Index(0); tagged && first.Kind() == reflect.Struct && first.FieldByName("UnknownTags").IsValid() {
		first.FieldByName("UnknownTags").Addr().Interface().(*kmsg.Tags).Set(99, nil)
		for done := 1; done < n; done *= 2 {
			reflect.Copy(list.Slice(done, n), list)
		}
	}
}

func allocatedByDecode(frame []byte) (uint64, error) {
	var before, after runtime.MemStats
	table := NewTable()
	runtime.ReadMemStats(&before)
	_, _, err := table.Decode(frame)
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc, err
}

func TestWeightBoundsWhatEveryListDecodesTo(t *testing.T) {
	const (
		items = 2000
		// This has room for the race detector, under which kmsg allocates each list twice.
		maxEntryBytes = 240
	)
	for _, api := range kafkaAPIs {
		for _, path := range listsOf(reflect.TypeOf(api.New()).Elem()) {
			for _, tagged := range []bool{false, true} {
				req := api.New()
				flood(reflect.ValueOf(req).Elem(), path, items, tagged)
				frame := frameOf(req, api.Max)
				if len(frame) < items { // only older versions have this list
					frame = frameOf(req, api.Min)
				}
				s := scale{Reader: kbin.Reader{Src: req.AppendTo(nil)}, version: req.GetVersion(), flexible: req.IsFlexible()}
				must(t, s.weigh(api.layout))
				allocated, err := allocatedByDecode(frame[sizeBytes:])
				if err != nil || s.entries < items || int64(allocated) > s.entries*maxEntryBytes {
					t.Errorf("%s, list %v, tagged %t: %d entries decoded to %d bytes, and %v", describe(api.Key), path, tagged, s.entries, allocated, err)
				}
			}
		}
	}
}

func TestARequestMayWeighExactlyTheLimit(t *testing.T) {
	for items, want := range map[int]error{maxEntries: nil, maxEntries + 1: errTooHeavy} {
		req := &kmsg.ProduceRequest{Topics: make([]kmsg.ProduceRequestTopic, items)}
		if _, _, err := read(NewTable(), frameOf(req, 9)); !errors.Is(err, want) {
			t.Errorf("%d topics: got %v, want %v", items, err, want)
		}
	}
}

func TestTagsAndLongNamesWeighMore(t *testing.T) {
	tagged := new(kmsg.MetadataRequest)
	flood(reflect.ValueOf(tagged).Elem(), listsOf(reflect.TypeFor[kmsg.MetadataRequest]())[0], maxEntries/2, true)
	nested := new(kmsg.FetchRequest)
	for number := range uint32(maxEntries / 2) {
		nested.ReplicaState.UnknownTags.Set(number, nil)
	}
	named := &kmsg.ProduceRequest{Topics: []kmsg.ProduceRequestTopic{
		{Topic: strings.Repeat("x", 30_000), Partitions: make([]kmsg.ProduceRequestTopicPartition, 1000)},
	}}
	for name, frame := range map[string][]byte{
		"a tag on each topic":         frameOf(tagged, 12),
		"tags inside a tag":           frameOf(nested, 15),
		"partitions of one long name": frameOf(named, 7),
	} {
		if allocated, err := allocatedByDecode(frame[sizeBytes:]); !errors.Is(err, errTooHeavy) || allocated > 64<<10 {
			t.Errorf("%s: %d bytes allocated, and %v", name, allocated, err)
		}
	}
}

func TestAFalseLengthAllocatesLittle(t *testing.T) {
	for _, api := range kafkaAPIs {
		for _, version := range []int16{api.Min, api.Max} {
			frame := frameOf(filledRequest(api.Key), version)[sizeBytes:]
			for at := minHeaderBytes; at < len(frame); at++ {
				// Huge both as a 32-bit length and as a varint.
				for _, length := range [][]byte{{0x7f, 0xff, 0xff, 0xff}, {0xff, 0xff, 0xff, 0xff, 0x07}} {
					if allocated, _ := allocatedByDecode(slices.Concat(frame[:at], length, frame[at:])); allocated > 64<<10 {
						t.Errorf("%s version %d with a length at %d: %d bytes allocated", describe(api.Key), version, at, allocated)
					}
				}
			}
		}
	}
}

func TestAFollowersFetchDecodes(t *testing.T) {
	req := kmsg.NewPtrFetchRequest()
	req.ReplicaState.ID, req.ReplicaState.Epoch = 2, 1<<40
	for version := int16(15); version <= req.MaxVersion(); version++ {
		_, got, err := read(NewTable(), frameOf(req, version))
		must(t, err)
		if state := got.(*kmsg.FetchRequest).ReplicaState; state.ID != 2 || state.Epoch != 1<<40 {
			t.Errorf("version %d: %+v", version, state)
		}
	}
}

// A list names partitions if kmsg calls it so, or if it places new ones.
func TestEveryPartitionOfARequestIsCounted(t *testing.T) {
	for _, api := range kafkaAPIs {
		message := reflect.TypeOf(api.New()).Elem()
		for _, path := range listsOf(message) {
			var names []string
			for list := message; len(names) < len(path); {
				field := list.Field(path[len(names)])
				names, list = append(names, field.Name), field.Type.Elem()
			}
			isList := func(name string) bool {
				return name == "Partitions" || name == "ReplicaAssignment" || name == "Assignment"
			}
			want := 0
			switch {
			case names[0] == "ForgottenTopics":
			case isList(names[len(names)-1]):
				want = 300
			case slices.ContainsFunc(names, isList):
				want = 1
			}
			req := api.New()
			flood(reflect.ValueOf(req).Elem(), path, 300, false)
			for version := api.Min; version <= api.Max; version++ {
				e, err := NewTable().Open(frameOf(req, version)[sizeBytes:], 0)
				if listed := e.Items >= 300; err != nil || listed && e.Partitions != want {
					t.Errorf("%s version %d, %v: %d partitions and %v, want %d", describe(api.Key), version, names, e.Partitions, err, want)
				}
			}
		}
	}
}

func TestPartitionsHaveALimitOfTheirOwn(t *testing.T) {
	for _, c := range []struct {
		partitions, extra int
		want              error
	}{{maxEntries, 0, nil}, {maxEntries + 1, 0, ErrOversize}, {maxEntries + 1, 1, nil}} {
		req := &kmsg.ElectLeadersRequest{Topics: []kmsg.ElectLeadersRequestTopic{{Partitions: make([]int32, c.partitions)}}}
		if _, err := NewTable().Open(frameOf(req, 2)[sizeBytes:], c.extra); !errors.Is(err, c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
