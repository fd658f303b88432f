package install

import (
	"debug/elf"
	"debug/macho"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/firn/firn/integration/internal/harness"
)

// onANewMachine runs a test that builds Firn, which takes minutes.
func onANewMachine(t *testing.T, test func(*machine)) {
	harness.OnlyFull(t)
	for _, tool := range []string{"bash", "git", "make", "tar", "sha256sum"} {
		harness.Tool(t, tool)
	}
	harness.InOwnNetwork(t, func() { test(newMachine(t)) })
}

// runMainJob leaves the checkout, and deletes it and its origin.
func (m *machine) runMainJob() {
	m.t.Helper()
	m.run(`rm -r "$ORIGIN"`)
	harness.Check(m.t, os.RemoveAll(m.dir))
	m.dir = m.t.TempDir()
	m.serve("firn serve")
	m.tierAndReadBack()
	m.interrupt()
}

func TestGoInstallFromAGitURLRunsTheMainJob(t *testing.T) {
	onANewMachine(t, func(m *machine) {
		commit := m.publish(false)
		m.run("cd / && go install " + module + "/cmd/firn@" + commit)
		m.expectVersion("v0.0.0-20260301083000-"+commit[:12], commit[:12])
		m.runMainJob()
	})
}

// PLATFORMS narrows this test as it does make dist.
func TestTheArchivesAreReproducibleAndRunTheMainJob(t *testing.T) {
	onANewMachine(t, func(m *machine) {
		platforms := strings.Fields(os.Getenv("PLATFORMS"))
		if len(platforms) == 0 {
			platforms = []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64"}
		}
		commit := m.publish(true)
		m.run("make dist")
		if untidy := m.run("git status --porcelain"); untidy != "" {
			t.Errorf("git does not ignore all that make dist wrote:\n%s", untidy)
		}
		harness.ExpectMatches(t, m.run("cd .build/dist && sha256sum -c SHA256SUMS"), `: OK\n`, len(platforms))

		unpacked := t.TempDir()
		for _, platform := range platforms {
			name := "firn_" + tag + "_" + strings.ReplaceAll(platform, "/", "_")
			listed := m.run(fmt.Sprintf("tar -xzvf .build/dist/%s.tar.gz -C '%s'", name, unpacked))
			if want := strings.ReplaceAll("_/firn\n_/LICENSE\n_/README.md\n_/server.properties\n", "_", name); listed != want {
				t.Errorf("the archive holds\n%swant\n%s", listed, want)
			}
			expectBinaryFor(t, platform, filepath.Join(unpacked, name, "firn"))
		}

		// Another directory, umask, zone and Go flag, and a change that is not committed.
		native := runtime.GOOS + "/" + runtime.GOARCH
		again := m.run(fmt.Sprintf(`umask 077 && git worktree add -q '%s' HEAD && cd '%[1]s' && echo >>README.md &&
			TZ=Asia/Tokyo GOFLAGS=-buildvcs=false make dist PLATFORMS=%s >&2 && cat .build/dist/SHA256SUMS`, t.TempDir(), native))
		if first := m.run("cat .build/dist/SHA256SUMS"); again == "" || !strings.Contains(first, again) {
			t.Errorf("a second build gave\n%safter\n%s", again, first)
		}

		harness.Check(t, os.Rename(filepath.Join(unpacked, "firn_"+tag+"_"+runtime.GOOS+"_"+runtime.GOARCH, "firn"), filepath.Join(m.bin, "firn")))
		m.expectVersion(tag, commit)
		m.runMainJob()
	})
}

// expectBinaryFor checks the format and the processor, and that no library is
// needed but those that every macOS has.
func expectBinaryFor(t *testing.T, platform, path string) {
	t.Helper()
	goos, goarch, _ := strings.Cut(platform, "/")
	if goos == "linux" {
		file, err := elf.Open(path)
		harness.Check(t, err)
		defer file.Close()
		dynamic := slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP || p.Type == elf.PT_DYNAMIC })
		if want := map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}[goarch]; file.Machine != want || dynamic {
			t.Errorf("the binary for %s is for %s; dynamic: %t", platform, file.Machine, dynamic)
		}
		return
	}
	file, err := macho.Open(path)
	harness.Check(t, err)
	defer file.Close()
	libraries, err := file.ImportedLibraries()
	harness.Check(t, err)
	foreign := slices.DeleteFunc(libraries, func(library string) bool {
		return strings.HasPrefix(library, "/usr/lib/") || strings.HasPrefix(library, "/System/Library/")
	})
	if want := map[string]macho.Cpu{"amd64": macho.CpuAmd64, "arm64": macho.CpuArm64}[goarch]; file.Cpu != want || file.Type != macho.TypeExec || len(foreign) > 0 {
		t.Errorf("the binary for %s is a %s for %s, and needs %q", platform, file.Type, file.Cpu, foreign)
	}
}
