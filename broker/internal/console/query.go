package console

import (
	"cmp"
	"maps"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/firn/firn/broker/internal/words"
)

const (
	defaultLimit = 50
	maxLimit     = 500
	// maxQueryBytes bounds what a page repeats in each of its links.
	maxQueryBytes = 1 << 10
	maxRefresh    = 3600
)

// The parameters that turn a list's pages. A view with two lists takes two.
const (
	mainPage       = "page"
	membersPage    = "members_page"
	unreadablePage = "unreadable_page"
)

// A query is what a request asks of a view.
type query struct {
	name string // of the topic or group in the path
	// Search is found in names whatever their letter case.
	Search   string
	Problems bool   // only what is troubled
	Group    string // the key of the one group to place on a topic
	Refresh  int    // seconds until the page reloads; 0 for never
	limit    int
	pages    map[string]int

	path   string
	values url.Values
}

// parseQuery refuses any parameter but these and, on a page, refresh.
func parseQuery(r *http.Request, parameters []string) (query, *refusal) {
	if !forAPI(r) {
		parameters = append(slices.Clip(parameters), "refresh")
	}
	if len(r.URL.RawQuery) > maxQueryBytes {
		return query{}, badRequest("the query has %d bytes, and may have %d", len(r.URL.RawQuery), maxQueryBytes)
	}
	values, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return query{}, badRequest("cannot read the query: %v", err)
	}
	q := query{name: r.PathValue("name"), limit: defaultLimit, pages: map[string]int{}, path: r.URL.EscapedPath(), values: values}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if !slices.Contains(parameters, key) {
			return query{}, badRequest("there is no parameter %q here, only %s", key, cmp.Or(words.List(parameters, len(parameters)), "the path"))
		}
		var refused *refusal
		switch text := strings.TrimSpace(values.Get(key)); key {
		case "q":
			q.Search = text
		case "group":
			q.Group = text
		case "only":
			if q.Problems = strings.EqualFold(text, "problems"); !q.Problems {
				refused = badRequest("only takes the word problems, not %q", text)
			}
		case "limit":
			q.limit, refused = wholeNumber(key, text, maxLimit)
		case "refresh":
			q.Refresh, refused = wholeNumber(key, text, maxRefresh)
		case mainPage, membersPage, unreadablePage:
			q.pages[key], refused = wholeNumber(key, text, math.MaxInt32)
		}
		if refused != nil {
			return query{}, refused
		}
	}
	return q, nil
}

func wholeNumber(key, text string, most int) (int, *refusal) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > most {
		return 0, badRequest("%s takes a number from 1 to %d, not %q", key, most, text)
	}
	return n, nil
}

func (q query) finds(name string) bool {
	return q.Search == "" || strings.Contains(strings.ToLower(name), strings.ToLower(q.Search))
}

// With links to the same view with one parameter changed, or left out if it is empty.
func (q query) With(key, value string) string {
	values := maps.Clone(q.values)
	if values.Set(key, value); value == "" {
		values.Del(key)
	}
	return strings.TrimSuffix(q.path+"?"+values.Encode(), "?")
}

// Only links to the first page of what is troubled, or of everything.
func (q query) Only(only string) string {
	q.values = maps.Clone(q.values)
	q.values.Del(mainPage)
	return q.With("only", only)
}

// paged is one page of a list.
type paged[T any] struct {
	Items []T `json:"items"`
	Page  int `json:"page"`
	Pages int `json:"pages"`
	Total int `json:"total"`

	key   string
	query query
}

// pageOf returns the page that a parameter names, of those items that are wanted.
func pageOf[T any](q query, key string, all []T, wanted func(T) bool) paged[T] {
	p := paged[T]{Items: []T{}, Page: max(1, q.pages[key]), key: key, query: q}
	for _, item := range all {
		if wanted(item) {
			if p.Total/q.limit+1 == p.Page {
				p.Items = append(p.Items, item)
			}
			p.Total++
		}
	}
	p.Pages = max(1, (p.Total+q.limit-1)/q.limit)
	return p
}

func every[T any](T) bool { return true }

// A turn is a link to another page of a list. Its URL is empty if there is none that way.
type turn struct{ Label, URL string }

// Turns returns none for a list that is shown whole.
func (p paged[T]) Turns() (turns []turn) {
	if p.Page == 1 && p.Pages == 1 {
		return nil
	}
	labels := []string{"First", "Previous", "Next", "Last"}
	for i, to := range []int{1, min(p.Page-1, p.Pages), p.Page + 1, p.Pages} {
		t := turn{Label: labels[i]}
		if to >= 1 && to <= p.Pages && to != p.Page {
			t.URL = p.query.With(p.key, strconv.Itoa(to))
		}
		turns = append(turns, t)
	}
	return turns
}
