package backup

import (
	"testing"
	"time"
)

func TestDeletedTopicIsEmptiedAtOnceAndForgottenLater(t *testing.T) {
	simulate(t, true, func(t *testing.T, w *world) {
		kept, gone := w.create("kept", 3), w.create("gone", 5)
		w.do(func() { w.etcd.Commit(gone.Delete()) })
		buried := func() bool { return w.objects[gone.ID] == 0 && w.etcd.Image.Deleted(gone.ID) }
		w.after(t, 2*putTime, "the objects go, the tombstone stays", buried)

		w.do(func() { w.objects[gone.ID] = 1 }) // an upload that was in flight
		w.after(t, delay, "the straggler goes, the tombstone stays", buried)
		w.after(t, (vigil-2)*delay, "the tombstone stays", buried)
		w.do(func() { w.objects[gone.ID] = 1 }) // by a leader that was frozen
		w.after(t, delay, "that one goes too", buried)
		w.after(t, delay, "the tombstone goes", func() bool { return !w.etcd.Image.Deleted(gone.ID) })
		w.after(t, 3*delay, "one current description and the other topic are left", func() bool {
			return len(w.descriptions) == 1 && w.newest() == w.etcd.Image.CatalogRevision && w.objects[kept.ID] == 3
		})
	})
}

func TestTombstoneOutlastsTheVigilEvenIfNothingIsFound(t *testing.T) {
	simulate(t, true, func(t *testing.T, w *world) {
		gone := w.create("gone", 0)
		w.do(func() { w.etcd.Commit(gone.Delete()) })
		w.after(t, vigil*delay-time.Second, "it stays", func() bool { return w.etcd.Image.Deleted(gone.ID) })
		w.after(t, 2*time.Second, "it goes", func() bool { return !w.etcd.Image.Deleted(gone.ID) })
	})
}

func TestPurgeWaitsForTheControllerAndTheStore(t *testing.T) {
	simulate(t, false, func(t *testing.T, w *world) {
		gone := w.create("gone", 5)
		w.do(func() { w.etcd.Commit(gone.Delete()) })
		untouched := func() bool { return w.objects[gone.ID] == 5 && w.etcd.Image.Deleted(gone.ID) }
		w.after(t, time.Hour, "another broker deletes nothing", untouched)
		w.do(func() { w.controller, w.down = true, true })
		w.after(t, time.Hour, "nor does a controller without a store", untouched)
		w.do(func() { w.down = false })
		w.after(t, longPause+putTime, "it heals", func() bool { return w.objects[gone.ID] == 0 })

		w.do(func() { w.down = true })
		w.after(t, time.Hour, "a failed pass is not an empty one", func() bool { return w.etcd.Image.Deleted(gone.ID) })
		w.do(func() { w.down = false })
		w.after(t, longPause+vigil*delay, "the tombstone goes", func() bool { return !w.etcd.Image.Deleted(gone.ID) })
	})
}
