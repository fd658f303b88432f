package console

import (
	"bytes"
	"embed"
	"encoding/json"
	"fmt"
	"html/template"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/firn/firn/broker/internal/status"
	"github.com/firn/firn/broker/internal/words"
)

const (
	// A page shows this many bytes of a user's name, and of a message. JSON has them whole.
	nameBytes    = 250
	messageBytes = 2000
	// none stands for a number that is unknown, or that there is not.
	none = "–"
)

//go:embed pages
var files embed.FS

// templates are parsed when the first page is asked for.
var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"name":     func(s string) string { return clip(s, nameBytes) },
		"parts":    parts,
		"sentence": sentence,
		"number":   func(n int) string { return humanize.Comma(int64(n)) },
		"records":  humanize.Comma,
		"known":    known,
		"count":    words.Count[int],
		"brokers":  words.Brokers,
		"list":     words.List,
		"size":     words.RoughSize,
		"span":     span,
		"percent":  percent,
		"label":    label,
		"has":      slices.Contains[[]int32],
		"used":     func(d status.Disk) float64 { return float64(d.TotalBytes-d.FreeBytes) / float64(max(1, d.TotalBytes)) },
		"ago":      func(now, then time.Time) string { return span(int64(max(0, now.Sub(then).Seconds()))) + " ago" },
		"at":       func(x float64) string { return strconv.FormatFloat(x, 'f', 2, 64) + "%" },
	}).ParseFS(files, "pages/*.html"))
})

// page is what a template is given. A refusal has only a name and a view.
type page[V any] struct {
	Name     string
	Query    query
	Origin   *origin
	Overview *status.Overview
	View     V
}

// API links to the page's view as JSON.
func (p page[V]) API() string {
	q := p.Query
	if q.path == "/" {
		q.path = "/cluster"
	}
	return apiPrefix + q.With("refresh", "")
}

// An answer is a page or JSON, ready to be sent.
type answer struct {
	code, refresh int
	contentType   string
	body          []byte
	err           error // why it could not be drawn
}

func asPage[V any](code int, p page[V]) answer {
	var body bytes.Buffer
	err := templates().ExecuteTemplate(&body, p.Name+".html", p)
	return answer{code, p.Query.Refresh, "text/html; charset=utf-8", body.Bytes(), err}
}

func asJSON[V any](code int, view V) answer {
	body, err := json.Marshal(view)
	return answer{code, 0, "application/json", append(body, '\n'), err}
}

func (a answer) send(w http.ResponseWriter) {
	if a.err != nil {
		http.Error(w, "cannot draw the answer: "+a.err.Error(), http.StatusInternalServerError)
		return
	}
	if a.refresh > 0 {
		w.Header().Set("Refresh", strconv.Itoa(a.refresh))
	}
	w.Header().Set("Content-Type", a.contentType)
	w.WriteHeader(a.code)
	_, _ = w.Write(a.body) // The viewer has left.
}

// clip makes a user's text fit to be shown. The template escapes the markup in it.
func clip(s string, most int) string {
	if len(s) <= most {
		return words.Printable(s)
	}
	for cut := most; most > cut-utf8.UTFMax+1 && !utf8.RuneStart(s[most]); {
		most--
	}
	return words.Printable(s[:most]) + "…"
}

// A message's parts let a page play down the object's URL, which is long, and seldom the point.
type messageParts struct{ Before, Object, After string }

var objectURL = regexp.MustCompile(`\w+://\S+/topics/\S+`)

func parts(message string) messageParts {
	message = clip(message, messageBytes)
	if at := objectURL.FindStringIndex(message); at != nil {
		return messageParts{message[:at[0]], message[at[0]:at[1]], message[at[1]:]}
	}
	return messageParts{Before: message}
}

// sentence is for what begins with a word of Firn's own.
func sentence(s string) string {
	first, size := utf8.DecodeRuneInString(s)
	if !strings.HasPrefix(s, "etcd") {
		s = string(unicode.ToUpper(first)) + s[size:]
	}
	return s
}

func known(n *int64) string {
	if n == nil {
		return none
	}
	return humanize.Comma(*n)
}

// span gives "45s", "1m5s" or "10m".
func span(seconds int64) string {
	text := (time.Duration(seconds) * time.Second).String()
	if seconds > 0 && seconds%60 == 0 {
		return strings.TrimSuffix(text, "0s")
	}
	return text
}

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }
