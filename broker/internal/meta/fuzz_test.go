package meta_test

import (
	"reflect"
	"slices"
	"testing"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/meta/metatest"
)

// Whatever is written to etcd, a mirror refuses it or has an image in which all can be
// found, and the image before it stays as it was.
func FuzzKey(f *testing.F) {
	s := metatest.New()
	s.Commit(put("cluster", `{"version":1,"id":"c","generation":0}`))
	b := s.Start(1, false)
	s.Commit(b.Campaign())
	for i, name := range []string{"a.b", "c", "gone"} {
		s.Commit(must(s.Image.CreateTopic(meta.TopicID{byte(i + 1)}, name, [][]int32{{1}, {2, 1}}, map[string]string{"k": "v"})))
	}
	s.Commit(s.Image.Topic("gone").Delete())
	s.Elect("c", 0, b.Member(), b.Member())
	s.Commit(must(s.Image.MovePointer(meta.TopicID{1}, 0, 0, meta.Pointer{}, meta.Pointer{Manifest: "m", Sequence: 1})))
	s.Commit(must(s.Image.RaiseLogStart(meta.TopicID{1}, 0, 0, 9)))
	s.Commit(must(s.Image.ConfigureBroker(1, map[string]string{"k": "v"})))
	keys := s.Keys()
	for _, e := range append(keys, meta.Event{Key: "producer-ids", Value: []byte(`{"next":1000}`)}, meta.Event{Key: "group-settings", Value: []byte(`{"groups":{"g":{"k":"v"}}}`)}) {
		f.Add(e.Key, e.Value, false)
		f.Add(e.Key, e.Value, true)
	}
	f.Add("topics/d", []byte(`{"id":"BAAAAAAAAAAAAAAAAAAAAA","name":"c"}`), false)
	load := func() *meta.Image {
		im, err := meta.Empty().Apply(keys, s.Image.Revision)
		if err != nil {
			panic(err)
		}
		return im
	}
	pristine := load()
	f.Fuzz(func(t *testing.T, key string, value []byte, deleted bool) {
		last := load()
		im, err := last.Apply([]meta.Event{{Key: key, Value: value, Deleted: deleted, Revision: 999}}, 999)
		if !reflect.DeepEqual(last, pristine) {
			t.Fatal("the last image has changed")
		}
		if err != nil {
			return
		}
		for _, topic := range im.Topics() {
			if im.Topic(topic.Name) != topic || im.TopicByID(topic.ID) != topic || slices.Contains(topic.Partitions, nil) {
				t.Fatalf("%+v is not whole, or cannot be found", topic)
			}
		}
		for _, topic := range last.Topics() {
			if now := im.TopicByID(topic.ID); now != nil && im.Topic(now.Name) != now {
				t.Fatalf("%+v can be found only by its id", now)
			}
		}
		for _, b := range im.Brokers() {
			if im.Broker(b.ID) != b {
				t.Fatalf("%+v cannot be found", b)
			}
		}
	})
}
