package store

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// role issues temporary credentials, and guards a store that takes only the latest.
type role struct {
	down    atomic.Bool
	asked   atomic.Int64
	refused atomic.Int64

	mu     sync.Mutex
	latest roleKeys
}

type roleKeys struct {
	AccessKeyID            string `json:"AccessKeyId"`
	SecretAccessKey, Token string
	Expiration             time.Time
}

const containerToken = "token-of-the-container"

func newRole(lifetime time.Duration) *role {
	r := &role{}
	r.rotate(lifetime)
	return r
}

func (r *role) rotate(lifetime time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.latest = roleKeys{rand.Text(), rand.Text(), rand.Text() + "+/" + rand.Text() + "=", time.Now().Add(lifetime)}
}

func (r *role) keys() roleKeys {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.latest
}

// ServeHTTP is the credentials endpoint of a container.
func (r *role) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	r.asked.Add(1)
	switch {
	case req.Header.Get("Authorization") != containerToken:
		w.WriteHeader(http.StatusUnauthorized)
	case r.down.Load():
		w.WriteHeader(http.StatusServiceUnavailable)
	default:
		_ = json.NewEncoder(w).Encode(r.keys())
	}
}

func (r *role) guard(w http.ResponseWriter, req *http.Request, store http.Handler) {
	if k := r.keys(); req.Header.Get("X-Amz-Security-Token") != k.Token || !strings.Contains(req.Header.Get("Authorization"), k.AccessKeyID) {
		r.refused.Add(1)
		refuse(http.StatusBadRequest, "ExpiredToken")(w, req, store)
		return
	}
	store.ServeHTTP(w, req)
}

func inContainer(t *testing.T, endpoint http.Handler) {
	t.Setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", serve(t, endpoint))
	t.Setenv("AWS_CONTAINER_AUTHORIZATION_TOKEN", containerToken)
}

// transcript is a log that may be read while it is written.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *transcript) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *transcript) lines() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.FieldsFunc(l.text.String(), func(r rune) bool { return r == '\n' })
}

// openKeyless is openFake with no keys in the settings.
func openKeyless(t *testing.T, scheme string) (*Bucket, *fakeStore, *transcript) {
	s, log := newFakeStore(t), &transcript{}
	cfg := serviceConfig(scheme, serve(t, s))
	cfg.AccessKey, cfg.SecretKey, cfg.Logger = "", "", slog.New(slog.NewTextHandler(log, nil))
	b := open(t, cfg)
	b.partSize = 100
	return b, s, log
}

// atPart guards the store, and calls hook before it first judges the third part.
func (r *role) atPart(hook func()) fault {
	once := sync.OnceFunc(hook)
	return func(w http.ResponseWriter, req *http.Request, store http.Handler) {
		if isPart("3")(req) {
			once()
		}
		r.guard(w, req, store)
	}
}

func TestUploadOutlivesItsCredentials(t *testing.T) {
	const brief = 200 * time.Millisecond
	eachService(t, func(t *testing.T, scheme string) {
		for name, lifetime := range map[string]time.Duration{"expired": brief, "revoked": time.Hour} {
			t.Run(name, func(t *testing.T) {
				r := newRole(lifetime)
				inContainer(t, r)
				b, s, log := openKeyless(t, scheme)
				s.inject(r.atPart(func() {
					<-time.After(min(brief, time.Until(r.keys().Expiration)))
					r.rotate(time.Hour)
				}))
				put(t, b, "a/x", noise(1950))
				wantRange(t, b, "a/x", 0, -1, noise(1950))
				wantCount(t, b, opPut, resultOK, 22) // No part went twice.
				if r.refused.Load() == 0 || lifetime > brief && r.asked.Load() != 2 {
					t.Errorf("the store refused %d requests, and the endpoint got %d", r.refused.Load(), r.asked.Load())
				}
				wantLines(t, log.lines(), string(fromContainer))
			})
		}
	})
}

func TestCredentialsEndpointIsDownForAWhile(t *testing.T) {
	eachService(t, func(t *testing.T, scheme string) {
		r := newRole(time.Hour)
		inContainer(t, r)
		b, s, log := openKeyless(t, scheme)
		s.inject(r.atPart(func() {
			r.down.Store(true)
			r.rotate(time.Hour)
		}))

		r.down.Store(true)
		wantError(t, b.Probe(t.Context()), "there are no credentials", "asking the container's role: it answered 503")
		r.down.Store(false)
		must(t, b.Probe(t.Context()))

		err := b.Put(t.Context(), "a/x", section(noise(950)), Bulk)
		wantError(t, err, "cannot be renewed", "it answered 503", "ExpiredToken")
		wantError(t, b.Probe(t.Context()), "their source is failing", string(fromContainer))
		if got := Reason(err); got != "denied" {
			t.Errorf("the reason is %s", got)
		}

		r.down.Store(false)
		put(t, b, "a/y", noise(950))
		must(t, b.Abort(t.Context(), wantUnfinished(t, b, "a/", 1)[0]))
		wantLines(t, log.lines(), "found the store's credentials", "keeping the store's old credentials", "answers again")
	})
}

func TestUploadRidesOutABriefFailureOfTheEndpoint(t *testing.T) {
	eachService(t, func(t *testing.T, scheme string) {
		r := newRole(time.Hour)
		inContainer(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			r.down.Store(r.asked.Load() == 1)
			r.ServeHTTP(w, req)
		}))
		b, s, log := openKeyless(t, scheme)
		s.inject(r.atPart(func() { r.rotate(time.Hour) }))
		put(t, b, "a/x", noise(950))
		wantLines(t, log.lines(), "found", "it answered 503", "answers again")
	})
}

func profileOf(k roleKeys) []byte {
	return fmt.Appendf(nil, "[default]\r\naws_access_key_id = %s\r\naws_secret_access_key = %s\r\naws_session_token = %s\r\n", k.AccessKeyID, k.SecretAccessKey, k.Token)
}

func withWebIdentity(t *testing.T, sts http.HandlerFunc) (tokenFile string) {
	tokenFile = save(t, []byte("first-identity"))
	t.Setenv("AWS_ENDPOINT_URL_STS", serve(t, sts))
	t.Setenv("AWS_WEB_IDENTITY_TOKEN_FILE", tokenFile)
	t.Setenv("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/firn")
	return tokenFile
}

// assumed is STS's answer to a web identity.
func assumed(w http.ResponseWriter, k roleKeys) {
	fmt.Fprintf(w, "<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>"+
		"<AccessKeyId>%s</AccessKeyId><SecretAccessKey>%s</SecretAccessKey><SessionToken>%s</SessionToken><Expiration>%s</Expiration>"+
		"</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>",
		k.AccessKeyID, k.SecretAccessKey, k.Token, k.Expiration.UTC().Format(time.RFC3339))
}

func TestRewrittenFilesAreReadAgain(t *testing.T) {
	eachService(t, func(t *testing.T, scheme string) {
		t.Run("profile", func(t *testing.T) {
			r := newRole(time.Hour)
			file := save(t, profileOf(r.keys()))
			t.Setenv("AWS_SHARED_CREDENTIALS_FILE", file)
			b, s, _ := openKeyless(t, scheme)
			s.inject(r.guard)
			must(t, b.Probe(t.Context()))
			r.rotate(time.Hour)
			wantError(t, b.Probe(t.Context()), "the session token from the AWS profile has expired")
			must(t, os.WriteFile(file, profileOf(r.keys()), 0o600))
			must(t, b.Probe(t.Context()))
		})
		t.Run("web identity", func(t *testing.T) {
			r, identities := newRole(time.Hour), make(chan string, 2)
			file := withWebIdentity(t, func(w http.ResponseWriter, req *http.Request) {
				identities <- req.FormValue("WebIdentityToken")
				assumed(w, r.keys())
			})
			b, s, _ := openKeyless(t, scheme)
			s.inject(r.atPart(func() {
				if err := os.WriteFile(file, []byte("second-identity"), 0o600); err != nil {
					t.Error(err)
				}
				r.rotate(time.Hour)
			}))
			put(t, b, "a/x", noise(950))
			wantLines(t, []string{<-identities, <-identities}, "first-identity", "second-identity")
		})
	})
}

func TestSourcesAreTakenInOrderAndNamed(t *testing.T) {
	eachService(t, func(t *testing.T, scheme string) {
		keysOf := func(source keySource) roleKeys {
			return roleKeys{fmt.Sprintf("%x", source), testSecretKey, "token", time.Now().Add(time.Hour)}
		}
		offer := map[keySource]func(roleKeys){
			fromContainer: func(k roleKeys) { inContainer(t, &role{latest: k}) },
			fromMinioClient: func(k roleKeys) {
				t.Setenv("MINIO_SHARED_CREDENTIALS_FILE", save(t, fmt.Appendf(nil,
					`{"version":"10","aliases":{"s3":{"accessKey":%q,"secretKey":%q,"api":"s3v4"}}}`, k.AccessKeyID, k.SecretAccessKey)))
			},
			fromProfile:     func(k roleKeys) { t.Setenv("AWS_SHARED_CREDENTIALS_FILE", save(t, profileOf(k))) },
			fromWebIdentity: func(k roleKeys) { withWebIdentity(t, func(w http.ResponseWriter, _ *http.Request) { assumed(w, k) }) },
			fromMinioEnv: func(k roleKeys) {
				t.Setenv("MINIO_ROOT_USER", k.AccessKeyID)
				t.Setenv("MINIO_ROOT_PASSWORD", k.SecretAccessKey)
			},
			fromEnvironment: func(k roleKeys) {
				t.Setenv("AWS_ACCESS_KEY_ID", k.AccessKeyID)
				t.Setenv("AWS_SECRET_ACCESS_KEY", k.SecretAccessKey)
				if scheme == "minio" { // It has no need of Amazon's files then.
					t.Setenv("AWS_PROFILE", "absent")
				}
			},
		}
		// Each is added to those before it, and comes before them.
		for _, source := range map[string][]keySource{
			"s3":    {fromContainer, fromMinioClient, fromProfile, fromWebIdentity, fromMinioEnv, fromEnvironment},
			"minio": {fromContainer, fromWebIdentity, fromMinioClient, fromProfile, fromMinioEnv, fromEnvironment},
		}[scheme] {
			offer[source](keysOf(source))
			b, s, log := openKeyless(t, scheme)
			var signature atomic.Value
			s.inject(func(w http.ResponseWriter, r *http.Request, store http.Handler) {
				signature.Store(r.Header.Get("Authorization"))
				store.ServeHTTP(w, r)
			})
			must(t, b.Probe(t.Context()))
			want := scheme == "minio" || source != fromMinioClient && source != fromMinioEnv
			signed, named := strings.Contains(signature.Load().(string), keysOf(source).AccessKeyID), strings.Contains(log.lines()[0], string(source))
			if signed != want || named != want {
				t.Errorf("offered keys from %s: signed with them %t, and logged %q", source, signed, log.lines())
			}
		}
	})
}

// TestMain sets the switch, and no test turns it off.
func TestInstanceMetadataIsNotAskedWhenDisabled(t *testing.T) {
	t.Setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("the metadata service got %s %s", r.Method, r.URL)
	})))
	eachService(t, func(t *testing.T, scheme string) {
		b, s, _ := openKeyless(t, scheme)
		s.inject(func(http.ResponseWriter, *http.Request, http.Handler) { t.Error("the store got a request") })
		wantError(t, b.Probe(t.Context()), "there are no credentials", string(fromInstance), "AWS_EC2_METADATA_DISABLED")
	})
}

func TestFailingSourceIsNamedAndNeverQuoted(t *testing.T) {
	const secret = "a-secret-that-firn-has-never-seen"
	answer := func(status int, kind, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", kind)
			w.WriteHeader(status)
			fmt.Fprint(w, body)
		}
	}
	for phrase, arrange := range map[string]func(*testing.T){
		"it answered 500": func(t *testing.T) { inContainer(t, answer(500, "text/plain", secret)) },
		"it answered 403 Forbidden": func(t *testing.T) {
			inContainer(t, answer(403, "application/json", `{"code":"`+secret+`","message":"`+secret+`"}`))
		},
		"its answer cannot be read": func(t *testing.T) { inContainer(t, answer(200, "application/json", `{"Expiration":"`+secret+`"}`)) },
		"the answer holds no keys":  func(t *testing.T) { inContainer(t, answer(200, "application/json", `{"Token":"`+secret+`"}`)) },
		"connection refused":        func(t *testing.T) { t.Setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", "http://"+freeAddr(t)+"/"+secret) },
		"web identity's role: it answered 400 InvalidIdentityToken": func(t *testing.T) {
			withWebIdentity(t, answer(400, "text/xml", "<ErrorResponse><Error><Code>InvalidIdentityToken</Code><Message>"+secret+"</Message></Error></ErrorResponse>"))
		},
		"no such file": func(t *testing.T) { must(t, os.Remove(withWebIdentity(t, answer(200, "", "")))) },
		"its credential_process failed": func(t *testing.T) {
			t.Setenv("AWS_CONFIG_FILE", save(t, []byte("[default]\ncredential_process = echo "+secret+"\n")))
		},
		"AWS settings in the environment": func(t *testing.T) { t.Setenv("AWS_PROFILE", "absent") },
	} {
		t.Run(phrase, func(t *testing.T) {
			arrange(t)
			b, _, log := openKeyless(t, "minio")
			err := b.Probe(t.Context())
			wantError(t, err, "there are no credentials", phrase)
			if shown := fmt.Sprint(err, b.Stats(), log.lines()); strings.Contains(shown, secret) {
				t.Errorf("%s shows the secret", shown)
			}
		})
	}
}
