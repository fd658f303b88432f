package integration

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/firn/firn/integration/internal/harness"
)

// declaredTests returns the comment above each of the repository's tests, fuzz targets
// and benchmarks, by name.
func declaredTests(t *testing.T) map[string]string {
	t.Helper()
	declaration := regexp.MustCompile(`(?m)^((?://.*\n)*)func ((?:Test|Fuzz|Benchmark)\w+)\(`)
	comments, repository := map[string]string{}, os.DirFS("..")
	harness.Check(t, fs.WalkDir(repository, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != "." && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case !strings.HasSuffix(path, "_test.go"):
			return nil
		}
		source, err := fs.ReadFile(repository, path)
		for _, found := range declaration.FindAllStringSubmatch(string(source), -1) {
			comments[found[2]] += found[1]
		}
		return err
	}))
	return comments
}

// namedTest matches a whole name in backquotes, and neither an example nor a pattern.
var namedTest = regexp.MustCompile("`((?:Test|Fuzz|Benchmark)[A-Z]\\w*)[`/]")

func TestTheDocsNameOnlyTestsThatExist(t *testing.T) {
	t.Parallel()
	declared := declaredTests(t)
	declared["TestGroupETL"], declared["TestTxnEtl"] = "", "" // franz-go's own
	pages, err := filepath.Glob("../docs/*.md")
	harness.Check(t, err)
	reported := 0
	for _, page := range pages {
		text, err := os.ReadFile(page)
		harness.Check(t, err)
		for line := range strings.Lines(string(text)) {
			for _, named := range namedTest.FindAllStringSubmatch(line, -1) {
				comment, exists := declared[named[1]]
				if !exists {
					t.Errorf("%s names %s, which does not exist", page, named[1])
				} else if filepath.Base(page) == "known-faults.md" {
					if report := strings.TrimSpace(strings.Split(line, "|")[1]); !strings.Contains(comment, report) {
						t.Errorf("the comment on %s does not name %s", named[1], report)
					}
					reported++
				}
			}
		}
	}
	if reported == 0 {
		t.Error("known-faults.md names no test")
	}
}
