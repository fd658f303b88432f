// Command dist builds Firn's release archives from the commit that is checked
// out. One commit and one Go release give the same bytes on any machine.
package main

import (
	"crypto/sha256"
	"debug/buildinfo"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const outDir = ".build/dist"

var platforms = []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64"}

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

// run builds the chosen platforms, or else all.
func run(chosen []string) error {
	for _, platform := range chosen {
		if !slices.Contains(platforms, platform) {
			return fmt.Errorf("there is no platform %q; choose among %s, with spaces between", platform, strings.Join(platforms, " "))
		}
	}
	work, err := os.MkdirTemp("", "firn-dist-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)

	// In a clone no stray file reaches the build, and Go finds the commit, which it does not in a linked worktree.
	source := filepath.Join(work, "source")
	if err := execute(exec.Command("git", "-c", "advice.detachedHead=false", "clone", "--quiet", "--config", "core.autocrlf=false", ".", source)); err != nil {
		return fmt.Errorf("%w; a release is built from a git checkout", err)
	}
	if exec.Command("git", "diff", "--quiet", "HEAD").Run() != nil {
		fmt.Fprintln(os.Stderr, "Note: changes that are not committed are left out.")
	}
	if err := errors.Join(os.RemoveAll(outDir), os.MkdirAll(outDir, 0o755)); err != nil {
		return err
	}

	var sums []byte
	for _, platform := range platforms {
		if len(chosen) > 0 && !slices.Contains(chosen, platform) {
			continue
		}
		name, archive, err := release(source, filepath.Join(work, "firn"), platform)
		if err != nil {
			return fmt.Errorf("%s: %w", platform, err)
		}
		if err := publish(name, archive); err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(archive), name)
	}
	return publish("SHA256SUMS", sums)
}

// release builds a platform's binary, and returns its archive.
func release(source, binary, platform string) (name string, archive []byte, err error) {
	goos, goarch, _ := strings.Cut(platform, "/")
	build := exec.Command("go", "build", "-trimpath", "-buildvcs=true", "-ldflags=-s -w", "-o", binary, "./cmd/firn")
	build.Dir = source
	// An empty variable would give way to what `go env -w` has stored.
	build.Env = append(os.Environ(), "GOOS="+goos, "GOARCH="+goarch, "CGO_ENABLED=0", "GOAMD64=v1", "GOARM64=v8.0", "GOFLAGS=-mod=readonly", "GOWORK=off")
	if err := execute(build); err != nil {
		return "", nil, err
	}

	info, err := buildinfo.ReadFile(binary)
	if err != nil {
		return "", nil, err
	}
	var committed time.Time
	for _, setting := range info.Settings {
		if setting.Key == "vcs.time" {
			if committed, err = time.Parse(time.RFC3339, setting.Value); err != nil {
				return "", nil, err
			}
		}
	}
	name = strings.Join([]string{"firn", info.Main.Version, goos, goarch}, "_")
	archive, err = pack(name, committed, []member{
		{binary, 0o755},
		{filepath.Join(source, "LICENSE"), 0o644},
		{filepath.Join(source, "README.md"), 0o644},
		{filepath.Join(source, "deploy", "server.properties"), 0o644},
	})
	return name + ".tar.gz", archive, err
}

func publish(name string, content []byte) error {
	path := filepath.Join(outDir, name)
	if err := os.WriteFile(path, content, 0o644); err != nil {
		return err
	}
	fmt.Println(path)
	return nil
}

func execute(cmd *exec.Cmd) error {
	cmd.Stderr = os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", cmd.Args[0], err)
	}
	return nil
}
