package groupsync

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/firn/firn/tier/vfs"
)

// fakeKernel takes a while over each sync, which covers what was written before it began.
type fakeKernel struct {
	syncErr, checkErr error

	written, covered atomic.Int64
	syncs, checks    atomic.Int64
}

func (*fakeKernel) device(*os.File) (uint64, bool) { return 1, true }

func (k *fakeKernel) syncAll(*os.File) error {
	before := k.written.Load()
	time.Sleep(10 * lull)
	k.covered.Store(before)
	k.syncs.Add(1)
	return k.syncErr
}

func (k *fakeKernel) check(*os.File) error {
	k.checks.Add(1)
	return k.checkErr
}

// syncTogether has so many callers sync a directory at once, and returns their errors.
func syncTogether(fs *FS, dir string, callers int) []error {
	errs := make([]error, callers)
	var all sync.WaitGroup
	for i := range errs {
		all.Go(func() { errs[i] = fs.SyncDir(dir) })
	}
	all.Wait()
	return errs
}

func shared(k kernel) *FS {
	fs := New()
	fs.kernel = k
	fs.Share()
	return fs
}

func TestOnlyALargeGroupThatSucceedsSparesItsMembersTheirFsyncs(t *testing.T) {
	for name, c := range map[string]struct {
		callers       int
		syncErr       error
		syncs, spared int64
	}{
		"large":   {callers: 100, syncs: 1, spared: 100},
		"small":   {callers: minGroup - 1},
		"failing": {callers: minGroup, syncErr: errors.New("someone's file"), syncs: 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			k := &fakeKernel{syncErr: c.syncErr}
			err := errors.Join(syncTogether(shared(k), t.TempDir(), c.callers)...)
			if err != nil || k.syncs.Load() != c.syncs || k.checks.Load() != c.spared {
				t.Errorf("%s: %d syncs spared %d callers: %v", name, k.syncs.Load(), k.checks.Load(), err)
			}
		})
	}
}

func TestAFileThatCouldNotBeWrittenFailsItsSync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, err := range syncTogether(shared(&fakeKernel{checkErr: errors.New("lost")}), t.TempDir(), minGroup) {
			if !errors.Is(err, vfs.ErrSync) {
				t.Fatalf("got %v", err)
			}
		}
	})
}

func TestNobodyReliesOnASyncThatBeganBeforeTheirWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k, dir := new(fakeKernel), t.TempDir()
		fs := shared(k)
		var waves sync.WaitGroup
		for range 3 {
			waves.Go(func() {
				write := k.written.Add(1)
				if err := errors.Join(syncTogether(fs, dir, minGroup)...); err != nil || k.covered.Load() < write {
					t.Errorf("write %d is synced by a sync that covers %d: %v", write, k.covered.Load(), err)
				}
			})
			time.Sleep(5 * lull)
		}
		waves.Wait()
	})
}

func TestFilesAreReplacedOnThisSystem(t *testing.T) {
	fs, dir := shared(system{}), t.TempDir()
	var all sync.WaitGroup
	for i := range 2 * minGroup {
		all.Go(func() {
			path := filepath.Join(dir, fmt.Sprint(i))
			err := errors.Join(vfs.Replace(fs, path, []byte(path)), fs.SyncDir(dir))
			if data, _ := os.ReadFile(path); err != nil || string(data) != path {
				t.Errorf("%s holds %q: %v", path, data, err)
			}
		})
	}
	all.Wait()
}

func TestFilesSuitSendfileUntilSyncsAreShared(t *testing.T) {
	f, err := New().OpenFile(filepath.Join(t.TempDir(), "file"), os.O_RDWR|os.O_CREATE)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	if _, ok := f.(*os.File); !ok {
		t.Errorf("it is a %T", f)
	}
}
