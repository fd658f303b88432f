package harness

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// BackUp copies a directory. The function that it returns puts the copy in place
// of whatever is there by then.
func BackUp(t T, dir string) (restore func()) {
	t.Helper()
	saved := t.TempDir()
	Check(t, os.CopyFS(saved, os.DirFS(dir)))
	return func() {
		t.Helper()
		Check(t, os.RemoveAll(dir))
		Check(t, os.CopyFS(dir, os.DirFS(saved)))
	}
}

// survey describes all that lies in some directories, by path.
func survey(t T, dirs ...string) map[string]string {
	t.Helper()
	found := map[string]string{}
	for _, dir := range dirs {
		Check(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
			if err != nil {
				return err
			}
			found[path] = fmt.Sprint(info.Mode(), " ", info.ModTime())
			if !info.Mode().IsRegular() {
				return nil
			}
			data, err := os.ReadFile(path)
			found[path] += fmt.Sprintf(" %.8x", sha256.Sum256(data))
			return err
		}))
	}
	return found
}

// ExpectUntouched calls do, which must not add, remove or write to anything in dirs.
func ExpectUntouched(t T, do func(), dirs ...string) {
	t.Helper()
	before := survey(t, dirs...)
	do()
	after := survey(t, dirs...)
	paths := slices.Concat(slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(after)))
	slices.Sort(paths)
	for _, path := range slices.Compact(paths) {
		if before[path] != after[path] {
			t.Errorf("%s was %q, and is now %q", path, before[path], after[path])
		}
	}
}
