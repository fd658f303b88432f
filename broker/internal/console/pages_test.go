package console

import (
	"html"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

var (
	tag  = regexp.MustCompile(`<[^\s>]*`)
	link = regexp.MustCompile(`(?:href|src)="([^"#]+)"`)
)

// crawl returns the body of everything that the first page leads to, by URL.
func crawl(t rapid.TB, c *Console) map[string]string {
	bodies := map[string]string{}
	for todo := []string{"/"}; len(todo) > 0; todo = todo[1:] {
		url := todo[0]
		if _, seen := bodies[url]; seen {
			continue
		}
		w := get(c, url)
		if bodies[url] = w.Body.String(); w.Code != http.StatusOK || w.Header().Get("Content-Security-Policy") != policy {
			t.Fatalf("%s answers %d: %s", url, w.Code, w.Body)
		}
		for _, found := range link.FindAllStringSubmatch(bodies[url], -1) {
			if !strings.HasPrefix(found[1], "/") || strings.HasPrefix(found[1], "//") {
				t.Fatalf("%s leads elsewhere, to %s", url, found[1])
			}
			if !strings.Contains(found[1], "refresh=") {
				todo = append(todo, html.UnescapeString(found[1]))
			}
		}
	}
	return bodies
}

func TestUsersTextChangesNoMarkupAndBreaksNoLink(t *testing.T) {
	markup := func(body string) string { return strings.Join(tag.FindAllString(body, -1), "") }
	plain := crawl(t, consoleOf(troubled("plain")))
	if plain["/groups/plain"] == "" || plain["/api/v1/topics/orders?group=plain"] == "" {
		t.Fatalf("the crawl ends after %d pages", len(plain))
	}
	for _, text := range []string{
		`"><script>alert(1)</script>`, `' onload='x`, "</title></svg><b>", "../..//x?a=b#c%zz", ".", "javascript:x", "{{.}}",
		"\xff\xc3", "a\x00\r\n\u202e", strings.Repeat("€", 10_000),
	} {
		for url, body := range crawl(t, consoleOf(troubled(text))) {
			if strings.HasPrefix(url, apiPrefix) {
				continue
			}
			if want := plain[strings.ReplaceAll(strings.ReplaceAll(url, "%7e", "~"), keyOf(text), "plain")]; markup(body) != markup(want) {
				t.Errorf("%.40q changes the markup of %s:\n%s", text, url, body)
			}
			if !utf8.ValidString(body) || strings.ContainsAny(body, "\x00\r\u202e") || len(body) > 40<<10 {
				t.Errorf("%.40q spoils %s, of %d bytes", text, url, len(body))
			}
		}
	}
}

func TestWhatIsRefused(t *testing.T) {
	c := consoleOf(troubled("plain"))
	for target, want := range map[string]struct {
		code int
		says string
	}{
		"/topics/none":                            {404, "here is no topic"},
		"/topics/%3Cscript%3E%ff":                 {404, "here is no topic"},
		"/groups/none":                            {404, "the groups of broker 2 may be missing"},
		"/debug/pprof/":                           {404, "here is nothing at"},
		"/topics?page=0":                          {400, "age takes a number from 1"},
		"/topics?page=99999999999999999999":       {400, "age takes a number from 1"},
		"/topics?limit=501":                       {400, "imit takes a number from 1 to 500"},
		"/topics?only=good":                       {400, "takes the word problems"},
		"/topics?serach=a":                        {400, "here is no parameter"},
		"/groups?only=problems":                   {400, "here is no parameter"},
		"/topics?q=%zz":                           {400, "annot read the query"},
		"/topics?q=" + strings.Repeat("x", 1<<10): {400, "may have 1024"},
		"/topics?only=+Problems&page=2147483647":  {200, "2147483647"},
	} {
		for _, prefix := range []string{"", apiPrefix} {
			w := get(c, prefix+target)
			body := strings.ReplaceAll(w.Body.String(), ",", "")
			if w.Code != want.code || !strings.Contains(body, want.says) || strings.Contains(body, "<script") {
				t.Errorf("%.60s answers %d: %s", prefix+target, w.Code, w.Body)
			}
			if isJSON := w.Header().Get("Content-Type") == "application/json"; isJSON != (prefix != "") {
				t.Errorf("%.60s answers with %s", prefix+target, w.Header().Get("Content-Type"))
			}
		}
	}
	for _, method := range []string{http.MethodPost, http.MethodPut, http.MethodDelete} {
		w := httptest.NewRecorder()
		if c.ServeHTTP(w, httptest.NewRequest(method, "/api/v1/topics/orders", nil)); w.Code != http.StatusMethodNotAllowed {
			t.Errorf("%s answers %d", method, w.Code)
		}
	}
}

func TestOnlyALoopbackListenerMindsTheHost(t *testing.T) {
	c := consoleOf(troubled("plain"))
	for _, tc := range []struct {
		listener, host string
		code           int
	}{
		{"127.0.0.1:9680", "127.0.0.1:9680", 200},
		{"127.0.0.1:9680", "LocalHost:8080", 200},
		{"127.0.0.1:9680", "firn.localhost", 200},
		{"[::1]:9680", "[::1]:9680", 200},
		{"127.0.0.1:9680", "rebound.example:9680", 403},
		{"[::1]:9680", "localhost.example", 403},
		{"[::]:9680", "firn-0.firn.default.svc:9680", 200},
	} {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/api/v1/cluster", nil)
		c.addr, r.Host = tc.listener, tc.host
		if c.ServeHTTP(w, r); w.Code != tc.code {
			t.Errorf("%+v: got %d", tc, w.Code)
		}
	}
}

func TestPagesHoldEveryWantedItemOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		all, q := rapid.SliceOf(rapid.IntRange(0, 9)).Draw(t, "all"), query{limit: rapid.IntRange(1, 5).Draw(t, "limit"), pages: map[string]int{}}
		odd := func(n int) bool { return n%2 == 1 }
		var got []int
		for n := 1; n <= pageOf(q, mainPage, all, odd).Pages; n++ {
			q.pages[mainPage] = n
			p := pageOf(q, mainPage, all, odd)
			if got = append(got, p.Items...); len(p.Items) > q.limit || len(p.Items) == 0 && p.Total > 0 {
				t.Fatalf("page %d is %+v", n, p)
			}
		}
		if want := slices.DeleteFunc(all, func(n int) bool { return !odd(n) }); !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}
