package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// BinaryAt returns the path of the firn binary as a commit in this repository's history
// builds it. It is built once, and kept with the other builds.
func BinaryAt(t T, commit string) string {
	t.Helper()
	root, err := moduleRoot()
	must(t, "find the module", err)
	dir := filepath.Join(root, ".build", "at-"+commit)
	lock, err := lockDir(dir)
	must(t, "lock "+dir, err)
	defer lock.Close()
	binary := filepath.Join(dir, "firn")
	if _, err := os.Stat(binary); err == nil {
		return binary
	}

	run := func(dir, name string, args ...string) error {
		cmd := exec.Command(name, args...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "CGO_ENABLED=0")
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", cmd, err, out)
		}
		return nil
	}
	source := t.TempDir()
	archive := filepath.Join(source, "source.tar")
	if err := run(root, "git", "archive", "--output", archive, commit); err != nil {
		Missing(t, "the commit "+commit+" in the history of a git clone; a shallow one gets it by 'git fetch --unshallow'", err)
	}
	must(t, "unpack "+commit, run(source, "tar", "-xf", archive))
	must(t, "build "+commit, run(source, "go", "build", "-buildvcs=false", "-o", binary+".new", "./cmd/firn"))
	must(t, "keep the build", os.Rename(binary+".new", binary))
	return binary
}
