package install

import (
	"errors"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/firn/firn/integration/internal/harness"
)

// readmeOutputs has what the lines that begin so must print. Any other line need only succeed.
var readmeOutputs = map[string]string{
	"firn version":        `(?m)^Platform: +linux/`,
	"firn topic create":   `evicted after 2 hours(?s:.*)deleted after 30 days`,
	"firn consume":        `^1\n2\n3\n$`,
	"kcat":                `^1\n2\n3\n$`,
	"firn tier status":    `(?m)^orders +0 +0-2 `,
	"firn config check":   `^server.properties has no faults`,
	"firn cluster status": `(?m)^Health: healthy` + harness.Size("", `(?s:.*)^3 +up +\S+:9094 `),
}

// Every line of the README's code blocks runs in turn, in one directory, on the
// default ports. The exceptions are in follow.
func TestTheREADMEsCommandsWorkAsWritten(t *testing.T) {
	t.Parallel()
	for _, tool := range []string{"bash", "git", "make", "kcat", "minio"} {
		harness.Tool(t, tool)
	}
	harness.InOwnNetwork(t, func() {
		readme, err := os.ReadFile(repositoryRoot + "/README.md")
		harness.Check(t, err)
		r := reader{machine: newMachine(t), unseen: maps.Clone(readmeOutputs)}
		if harness.Full() {
			r.commit = r.publish(true)
		} else {
			harness.Check(t, os.Symlink(harness.Binary(t), filepath.Join(r.bin, "firn")))
		}
		startDefaultMinIO(t)

		for _, block := range regexp.MustCompile("(?ms)^ *```(.*?)\n(.*?)^ *```$").FindAllStringSubmatch(string(readme), -1) {
			switch language, text := block[1], block[2]; language {
			case "sh":
				for line := range strings.Lines(text) {
					r.follow(strings.TrimSpace(line))
				}
			case "properties":
				harness.Check(t, os.WriteFile(filepath.Join(r.dir, "server.properties"), []byte(text), 0o644))
			case "text": // output, or a drawing
			default:
				t.Errorf("a block is marked %q, and not sh, properties or text:\n%s", language, text)
			}
		}
		r.interrupt()
		for beginning := range r.unseen {
			t.Errorf("no line of the README begins with %q", beginning)
		}
	})
}

// reader follows the README.
type reader struct {
	*machine
	commit string
	unseen map[string]string // of readmeOutputs
}

func (r *reader) follow(line string) {
	r.t.Helper()
	r.t.Log(line)
	begins := func(words string) bool { return strings.HasPrefix(line, words) }
	switch {
	case begins("docker "): // the test of compose.yaml runs it
	case begins("make test "):
		// This test is a part of that command, which would never end. Here make only
		// prints its recipe; .ci/run is what runs it.
		harness.ExpectMatches(r.t, r.run(`cd "`+r.checkout()+`" && MAKEFLAGS=n `+line), `(?m)^\.ci/go-test .* \./\.\.\.$`, 1)

	// Builds take minutes, so the short form has the harness's binary for them all.
	case !harness.Full() && begins("go run ./cmd/firn "):
		r.follow("firn " + strings.TrimPrefix(line, "go run ./cmd/firn "))
	case !harness.Full() && (begins("go install ") || begins("make dist") || begins("make cluster")):

	case begins("go install "):
		harness.Check(r.t, os.RemoveAll(filepath.Join(r.bin, "firn")))
		r.run(line)
		if strings.Contains(line, "@") {
			r.expectVersion(tag, "") // Go records no commit beside a tag
		} else {
			r.expectVersion(tag, r.commit)
		}
	case begins("firn serve server.properties"):
		r.serve(line)
		r.tierAndReadBack()
		harness.ExpectMatches(r.t, r.run("firn tier status"), `Bucket: minio://`, 1)
	case begins("firn serve") || begins("go run ./cmd/firn serve") || begins("make cluster"):
		r.serve(line)
	default:
		r.check(line, r.run(line))
	}
}

func (r *reader) check(line, output string) {
	r.t.Helper()
	for beginning, pattern := range readmeOutputs {
		if strings.HasPrefix(line, beginning) {
			delete(r.unseen, beginning)
			if !regexp.MustCompile(pattern).MatchString(output) {
				r.t.Errorf("%s printed nothing like %q:\n%s", line, pattern, output)
			}
		}
	}
}

// checkout returns a directory that holds the Makefile.
func (r *reader) checkout() string {
	root, err := filepath.Abs(repositoryRoot)
	harness.Check(r.t, err)
	return harness.Size(root, r.dir)
}

// startDefaultMinIO starts one as it comes: on port 9000, with its well-known keys.
func startDefaultMinIO(t *testing.T) {
	home := t.TempDir()
	cmd := harness.Command(harness.Tool(t, "minio"), "server", "--quiet", "--address", "127.0.0.1:9000", "--certs-dir", home+"/certs", home+"/data")
	cmd.Env = append(cmd.Env, "HOME="+home, "MINIO_UPDATE=off", "MINIO_BROWSER=off")
	harness.Spawn(t, cmd)
	harness.Eventually(t, "MinIO serves", func() error {
		resp, err := http.Get("http://127.0.0.1:9000/minio/health/cluster")
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if resp.StatusCode != http.StatusOK {
			return errors.New(resp.Status)
		}
		return nil
	})
}
