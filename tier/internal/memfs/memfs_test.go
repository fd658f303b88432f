package memfs_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"github.com/firn/firn/tier/internal/memfs"
	"github.com/firn/firn/tier/vfs"
)

func must(t rapid.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func write(fsys vfs.FS, path string, flag int, at int64, text string, sync bool) error {
	f, err := fsys.OpenFile(path, os.O_RDWR|flag)
	if err != nil {
		return err
	}
	if _, err = f.WriteAt([]byte(text), at); err == nil && sync {
		err = vfs.Sync(f)
	}
	return errors.Join(err, f.Close())
}

// tree describes everything under dir.
func tree(t rapid.TB, fsys vfs.FS, dir string) string {
	entries, err := fsys.ReadDir(dir)
	must(t, err)
	var parts []string
	for _, e := range entries {
		path := filepath.Join(dir, e.Name())
		if e.IsDir() {
			parts = append(parts, e.Name()+"("+tree(t, fsys, path)+")")
			continue
		}
		data, err := fsys.ReadFile(path)
		info, infoErr := e.Info()
		if must(t, err, infoErr); info.Size() != int64(len(data)) {
			t.Fatalf("%s is listed with %d bytes and has %d", path, info.Size(), len(data))
		}
		parts = append(parts, e.Name()+"="+strings.ReplaceAll(string(data), "\x00", "_"))
	}
	return strings.Join(parts, " ")
}

func wantOutcomes(t *testing.T, disk *memfs.FS, want ...string) {
	t.Helper()
	seen := map[string]bool{}
	for seed := range uint64(400) {
		seen[tree(t, disk.AfterPowerCut(seed), "/")] = true
	}
	slices.Sort(want)
	if got := slices.Sorted(maps.Keys(seen)); !slices.Equal(got, want) {
		t.Fatalf("a power cut leaves one of %q, want %q", got, want)
	}
}

func TestBehavesLikeTheOperatingSystem(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		root, disk := t.TempDir(), memfs.New()
		must(rt, disk.MkdirAll(root))
		paths := rapid.Map(rapid.SampledFrom([]string{"a", "b", "d/a", "d/b", "e/a"}), func(p string) string { return filepath.Join(root, p) })
		dirs := rapid.Map(rapid.SampledFrom([]string{"d", "e"}), func(p string) string { return filepath.Join(root, p) })
		both := func(do func(vfs.FS) error) {
			got, want := do(disk), do(vfs.OS{})
			for _, kind := range []error{nil, fs.ErrNotExist, fs.ErrExist, io.EOF} {
				if errors.Is(got, kind) != errors.Is(want, kind) {
					rt.Fatalf("got %v, and the system gives %v", got, want)
				}
			}
		}
		rt.Repeat(map[string]func(*rapid.T){
			"write": func(rt *rapid.T) {
				path, at := paths.Draw(rt, "path"), rapid.Int64Range(0, 9).Draw(rt, "at")
				flag := rapid.SampledFrom([]int{0, os.O_CREATE, os.O_CREATE | os.O_TRUNC, os.O_CREATE | os.O_EXCL}).Draw(rt, "flag")
				text := rapid.StringMatching("[a-z]{0,5}").Draw(rt, "text")
				both(func(fsys vfs.FS) error { return write(fsys, path, flag, at, text, false) })
			},
			"truncate and read": func(rt *rapid.T) {
				path, size := paths.Draw(rt, "path"), rapid.Int64Range(0, 9).Draw(rt, "size")
				both(func(fsys vfs.FS) error {
					f, err := fsys.OpenFile(path, os.O_RDWR)
					if err != nil {
						return err
					}
					defer f.Close()
					must(rt, f.Truncate(size))
					_, err = f.ReadAt(make([]byte, 3), 2)
					return err
				})
			},
			"mkdir": func(rt *rapid.T) {
				dir := dirs.Draw(rt, "dir")
				both(func(fsys vfs.FS) error { return fsys.MkdirAll(dir) })
			},
			"rename": func(rt *rapid.T) {
				kind := rapid.SampledFrom([]*rapid.Generator[string]{paths, dirs}).Draw(rt, "kind")
				from, to := kind.Draw(rt, "from"), kind.Draw(rt, "to")
				both(func(fsys vfs.FS) error { return fsys.Rename(from, to) })
			},
			"remove": func(rt *rapid.T) {
				path := rapid.OneOf(paths, dirs).Draw(rt, "path")
				both(func(fsys vfs.FS) error { return fsys.RemoveAll(path) })
			},
		})
		want := tree(rt, vfs.OS{}, root)
		for name, fsys := range map[string]vfs.FS{"live": disk, "killed": disk.AfterKill(), "cut": disk.AfterPowerCut(memfs.KeepAll)} {
			if got := tree(rt, fsys, root); got != want {
				rt.Fatalf("the %s disk holds %q, and the system's %q", name, got, want)
			}
		}
	})
}

func TestDataIsDurableOnlyAfterSync(t *testing.T) {
	disk := memfs.New()
	must(t, write(disk, "f", os.O_CREATE, 0, "a", true), disk.SyncDir("/"), write(disk, "f", 0, 1, "bc", false))
	wantOutcomes(t, disk, "f=a", "f=ab", "f=abc", "f=a_c", "f=ab_", "f=a__")
	wantOutcomes(t, disk.AfterKill(), "f=a", "f=ab", "f=abc", "f=a_c", "f=ab_", "f=a__")
	wantOutcomes(t, disk.AfterPowerCut(memfs.LoseAll), "f=a")
	must(t, write(disk, "f", 0, 3, "d", true))
	wantOutcomes(t, disk, "f=abcd")
}

func TestNamesAreDurableOnlyAfterSyncDir(t *testing.T) {
	disk := memfs.New()
	must(t, write(disk, "a", os.O_CREATE, 0, "1", true), write(disk, "b", os.O_CREATE, 0, "2", true))
	wantOutcomes(t, disk, "", "a=1", "b=2", "a=1 b=2")
	must(t, disk.SyncDir("/"), disk.Rename("a", "b"))
	wantOutcomes(t, disk, "a=1 b=2", "b=1")
	must(t, disk.MkdirAll("d"), disk.SyncDir("/"), disk.Rename("b", "d/c"))
	wantOutcomes(t, disk.AfterKill(), "b=1 d()", "d(c=1)")
	must(t, disk.SyncDir("d"))
	wantOutcomes(t, disk, "d(c=1)")
	must(t, disk.RemoveAll("d"))
	wantOutcomes(t, disk, "d(c=1)", "d()", "")
}

func TestWhatAPowerCutLeavesOfAFileDoesNotDependOnOtherNames(t *testing.T) {
	after := func(neighbour string, seed uint64) string {
		disk := memfs.New()
		must(t, write(disk, "/log", os.O_CREATE, 0, "records", false), write(disk, neighbour, os.O_CREATE, 0, "trash", false), disk.SyncDir("/"))
		data, err := disk.AfterPowerCut(seed).ReadFile("/log")
		must(t, err)
		return string(data)
	}
	for seed := range uint64(100) {
		if before, behind := after("/a", seed), after("/z", seed); before != behind {
			t.Fatalf("seed %d leaves %q beside /a, and %q beside /z", seed, before, behind)
		}
	}
}

func TestReplaceLeavesTheOldFileOrTheNew(t *testing.T) {
	seen := map[string]bool{}
	for n, done := 1, false; !done; n++ {
		disk := memfs.New()
		must(t, vfs.Replace(disk, "f", []byte("old")), disk.SyncDir("/"))
		disk.CutAt(n)
		err := vfs.Replace(disk, "f", []byte("newer"))
		if done = !disk.Off(); done != (err == nil) || !done && !errors.Is(err, memfs.ErrPowerCut) {
			t.Fatalf("cut at %d: off is %v, and the error %v", n, disk.Off(), err)
		}
		for seed := range uint64(50) {
			data, err := disk.AfterPowerCut(seed).ReadFile("f")
			must(t, err)
			seen[string(data)] = true
		}
	}
	if !maps.Equal(seen, map[string]bool{"old": true, "newer": true}) {
		t.Fatalf("the file held %v", seen)
	}
}

func TestFailedSyncLosesTheWritesForGood(t *testing.T) {
	disk := memfs.New()
	disk.Intercept(func(op memfs.Op) error {
		if op.Kind == memfs.Sync || op.Kind == memfs.SyncDir {
			return syscall.EIO
		}
		return nil
	})
	for _, err := range []error{write(disk, "f", os.O_CREATE, 0, "a", true), disk.SyncDir("/")} {
		if !errors.Is(err, vfs.ErrSync) || !errors.Is(err, syscall.EIO) {
			t.Fatalf("got %v, want a failed fsync", err)
		}
	}
	disk.Intercept(nil)
	must(t, write(disk, "f", 0, 1, "b", true), disk.SyncDir("/"))
	if got := tree(t, disk, "/"); got != "f=ab" {
		t.Fatalf("the process sees %q", got)
	}
	wantOutcomes(t, disk, "f=_b")
}

func TestSpaceIsHeldUntilTheLastClose(t *testing.T) {
	disk := memfs.New()
	disk.SetCapacity(5)
	state := func() string {
		usage, err := disk.Usage("/")
		must(t, err)
		return fmt.Sprintf("%s, %d of %d free, %d open", tree(t, disk, "/"), usage.Free, usage.Total, disk.OpenFiles())
	}
	if err := write(disk, "f", os.O_CREATE, 0, "abcdefg", false); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("got %v, want ENOSPC", err)
	}
	f, err := disk.OpenFile("f", os.O_RDONLY)
	must(t, err)
	got := []string{state()}
	must(t, disk.RemoveAll("f"))
	got = append(got, state())
	must(t, f.Close())
	got = append(got, state())
	if want := []string{"f=abcde, 0 of 5 free, 1 open", ", 0 of 5 free, 1 open", ", 5 of 5 free, 0 open"}; !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func TestLockExcludesUntilClosed(t *testing.T) {
	dir, disk := t.TempDir(), memfs.New()
	must(t, disk.MkdirAll(dir))
	for _, fsys := range []vfs.FS{disk, vfs.OS{}} {
		for range 2 {
			held, err := fsys.Lock(dir)
			must(t, err)
			if _, err := fsys.Lock(dir); !errors.Is(err, vfs.ErrLocked) {
				t.Fatalf("%T: a second lock gives %v", fsys, err)
			}
			must(t, held.Close())
		}
	}
}
