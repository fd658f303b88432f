package integration

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return data
}

func writeFile(t *testing.T, path string, data []byte) {
	t.Helper()
	check(t, os.WriteFile(path, data, 0o644))
}

// backUp copies a directory. The function that it returns puts the copy in place
// of whatever is there by then.
func backUp(t *testing.T, dir string) (restore func()) {
	t.Helper()
	saved := t.TempDir()
	check(t, os.CopyFS(saved, os.DirFS(dir)))
	return func() {
		t.Helper()
		check(t, os.RemoveAll(dir))
		check(t, os.CopyFS(dir, os.DirFS(saved)))
	}
}

// survey describes all that lies in some directories, by path.
func survey(t *testing.T, dirs ...string) map[string]string {
	t.Helper()
	found := map[string]string{}
	for _, dir := range dirs {
		check(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
			if err != nil {
				return err
			}
			found[path] = fmt.Sprint(info.Mode(), " ", info.ModTime())
			if info.Mode().IsRegular() {
				found[path] += fmt.Sprintf(" %.8x", sha256.Sum256(readFile(t, path)))
			}
			return nil
		}))
	}
	return found
}

// expectUntouched calls do, which must not add, remove or write to anything in dirs.
func expectUntouched(t *testing.T, do func(), dirs ...string) {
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
