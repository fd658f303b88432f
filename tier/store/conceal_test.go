package store

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7/pkg/credentials"
	"pgregory.net/rapid"
)

func TestEchoedCredentialsAreConcealed(t *testing.T) {
	eachService(t, func(t *testing.T, scheme string) {
		r := newRole(time.Hour)
		inContainer(t, r)
		k := r.keys()
		secrets := []string{k.AccessKeyID, k.SecretAccessKey, k.Token, url.QueryEscape(k.Token), k.Token[3:23]}
		echo := strings.Join(secrets, ",")
		answer := func(status int, format string) fault {
			return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
				w.WriteHeader(status)
				fmt.Fprintf(w, format, echo)
			}
		}
		isBatch := func(r *http.Request) bool { return r.URL.Query().Has("delete") }
		for name, f := range map[string]fault{
			"message":           refuseSaying(http.StatusBadRequest, "Echo", echo),
			"code":              refuseSaying(http.StatusBadRequest, echo, ""),
			"denial":            first(always, isDownload, refuseSaying(http.StatusForbidden, codeAccessDenied, echo)),
			"denial of all":     refuseSaying(http.StatusForbidden, codeAccessDenied, echo),
			"expiry":            refuseSaying(http.StatusBadRequest, "ExpiredToken", echo),
			"key":               refuseSaying(http.StatusBadRequest, "KMS.DisabledException", echo),
			"region":            answer(http.StatusMovedPermanently, "<Error><Code>PermanentRedirect</Code><Region>%s</Region></Error>"),
			"under status 200":  first(always, isCompletion, refuseSaying(http.StatusOK, "Echo", echo)),
			"in a batch delete": first(always, isBatch, answer(http.StatusOK, "<DeleteResult><Error><Key>pre/fix/a/x</Key><Code>Echo</Code><Message>%s</Message></Error></DeleteResult>")),
			"no HTTP": func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
				if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
					fmt.Fprintf(conn, "%s\r\n\r\n", echo)
					_ = conn.Close()
				}
			},
		} {
			b, s, log := openKeyless(t, scheme)
			put(t, b, "a/x", noise(10))
			s.inject(f)
			_, readErr := read(t, b, "a/x", 0, -1)
			shown := fmt.Sprintf("%+v", []error{
				b.Probe(t.Context()), readErr, b.Put(t.Context(), "a/y", section(noise(150)), Bulk), b.Delete(t.Context(), []string{"a/x"}),
			}) + fmt.Sprintf("%+v %+v %v", tryBucket(t.Context(), b), b.Stats(), log.lines())
			if !strings.Contains(shown, "[hidden]") {
				t.Errorf("%s: the echo did not arrive in %s", name, shown)
			}
			for _, secret := range secrets {
				if strings.Contains(shown, secret) {
					t.Errorf("%s: %q shows in %s", name, secret, shown)
				}
			}
		}
	})
}

func TestOnlyTheSecretIsHidden(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		secret := rapid.StringMatching(`[A-Z0-9+/=]{1,80}`).Draw(t, "secret")
		least := min(len(secret), fragmentBytes)
		from := rapid.IntRange(0, len(secret)-least).Draw(t, "from")
		echo := secret[from:rapid.IntRange(from+least, len(secret)).Draw(t, "to")]
		if rapid.Bool().Draw(t, "escaped") {
			echo = url.QueryEscape(echo)
		}
		words := rapid.StringMatching(`[a-zé :]{0,30}`)
		before, after := words.Draw(t, "before"), words.Draw(t, "after")
		if got := hide(before+echo+after, nil, &keys{Value: credentials.Value{SessionToken: secret}}); got != before+"[hidden]"+after {
			t.Fatalf("%q became %q", before+echo+after, got)
		}
	})
}
