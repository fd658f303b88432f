// Package console is the read-only web console. Each of its pages shows a view of
// the whole cluster, and the same view is served as JSON under /api/v1.
//
// The JSON names are a promise: fields may be added, but not renamed.
package console

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/firn/firn/broker/internal/config"
	grouping "github.com/firn/firn/broker/internal/group"
	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/peer"
	"github.com/firn/firn/broker/internal/status"
)

const (
	apiPrefix = "/api/v1"
	// policy lets a page load the stylesheet and the icon, and run nothing.
	policy = "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

// Config says what a Console works with.
type Config struct {
	Settings *config.Broker
	Image    func() *meta.Image
	// Report is this broker's own, of all topics if none is named.
	Report func(topics []string) status.Report
	Groups *grouping.Coordinator
	Peers  peer.Dialer
	// Addr is where the HTTP listener is bound.
	Addr string
}

// Console does nothing and holds nothing while nobody looks.
type Console struct {
	mux     *http.ServeMux
	addr    string
	latest  *shared[*snapshot]
	drawing turns
	cancel  context.CancelFunc
}

// New returns a Console of the cluster that a broker is in.
func New(cfg Config) *Console {
	ctx, cancel := context.WithCancel(context.Background())
	c := showing(func() *snapshot { return cfg.gather(ctx) })
	c.addr, c.cancel = cfg.Addr, cancel
	return c
}

func showing(gather func() *snapshot) *Console {
	c := &Console{mux: http.NewServeMux(), latest: &shared[*snapshot]{make: gather}, drawing: make(turns, 1)}
	route(c, "/{$}", "/cluster", "cluster", (*snapshot).viewCluster)
	route(c, "/topics", "/topics", "topics", (*snapshot).viewTopics, "q", "only", "limit", mainPage)
	route(c, "/topics/{name}", "/topics/{name}", "topic", (*snapshot).viewTopic, "group", "only", "limit", mainPage)
	route(c, "/tiering", "/tiering", "tiering", (*snapshot).viewTiering, "q", "only", "limit", mainPage, unreadablePage)
	route(c, "/groups", "/groups", "groups", (*snapshot).viewGroups, "q", "limit", mainPage)
	route(c, "/groups/{name}", "/groups/{name}", "group", (*snapshot).viewGroup, "q", "limit", mainPage, membersPage)
	for _, name := range []string{"console.css", "icon.svg"} {
		c.mux.HandleFunc("GET /"+name, func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, files, "pages/"+name) })
	}
	c.mux.HandleFunc("GET /", func(w http.ResponseWriter, r *http.Request) {
		notFound("there is nothing at %s; the console begins at /, and its API at %s/cluster", r.URL.Path, apiPrefix).answer(r).send(w)
	})
	return c
}

// Close ends the wait for other brokers.
func (c *Console) Close() { c.cancel() }

func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h.Set("Content-Security-Policy", policy)
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "no-referrer")
	h.Set("Cache-Control", "no-cache")
	if r.TLS == nil && rebound(c.addr, r.Host) { // Under TLS a foreign name fails the certificate.
		http.Error(w, "this console listens on loopback, and answers only to localhost or an IP address; "+
			"have a proxy send one of those as Host, or change http.listener", http.StatusForbidden)
		return
	}
	c.mux.ServeHTTP(w, r)
}

// route serves a view, which takes these parameters, as a page and as JSON.
func route[V any](c *Console, path, apiPath, template string, view func(*snapshot, query) (V, *refusal), parameters ...string) {
	serve := func(w http.ResponseWriter, r *http.Request) {
		q, refused := parseQuery(r, parameters)
		if refused != nil {
			refused.answer(r).send(w)
			return
		}
		s := c.latest.get()
		var a answer
		draw := func() {
			switch v, refused := view(s, q); {
			case refused != nil:
				a = refused.answer(r)
			case forAPI(r):
				a = asJSON(http.StatusOK, v)
			default:
				a = asPage(http.StatusOK, page[V]{template, q, &s.origin, &s.overview, v})
			}
		}
		if c.drawing.take(r.Context(), draw) {
			a.send(w) // after the turn, which a slow viewer must not hold
		}
	}
	c.mux.HandleFunc("GET "+path, serve)
	c.mux.HandleFunc("GET "+apiPrefix+apiPath, serve)
}

func forAPI(r *http.Request) bool { return strings.HasPrefix(r.URL.Path, "/api/") }

// A refusal is the answer in place of a view.
type refusal struct {
	code    int
	Message string `json:"error"`
}

func notFound(format string, args ...any) *refusal {
	return &refusal{http.StatusNotFound, fmt.Sprintf(format, args...)}
}

func badRequest(format string, args ...any) *refusal {
	return &refusal{http.StatusBadRequest, fmt.Sprintf(format, args...)}
}

func (why *refusal) answer(r *http.Request) answer {
	if forAPI(r) {
		return asJSON(why.code, why)
	}
	return asPage(why.code, page[*refusal]{Name: "refusal", View: why})
}
