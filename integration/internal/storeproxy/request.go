package storeproxy

import (
	"encoding/xml"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

// Op is an operation of the S3 API.
type Op string

// The operations that a proxy tells apart.
const (
	Get            Op = "get"
	Head           Op = "head"
	Put            Op = "put"
	Delete         Op = "delete" // of one object or of a batch
	List           Op = "list"
	BeginUpload    Op = "begin-upload"
	PutPart        Op = "put-part"
	CompleteUpload Op = "complete-upload"
	AbortUpload    Op = "abort-upload"
	ListUploads    Op = "list-uploads"
	CreateBucket   Op = "create-bucket"
	Other          Op = "other"
)

// Request is the record of one request.
type Request struct {
	Op     Op
	Bucket string
	Key    string   // a listing's prefix; a batch delete's first key
	Keys   []string // all that a Delete names
	From   int64    // of a Get's range
	To     int64    // exclusive; -1 for the object's end
	Size   int64    // of the request's body

	Token   string // the session token, if the credentials are temporary
	MD5     bool   // it has a Content-MD5 header
	Trailer bool   // it has a checksum trailer or an aws-chunked body

	Began time.Time
	// The rest is set when the exchange ends.
	Ended    time.Time
	Status   int   // 0 if no answer was sent
	Returned int64 // bytes of the answer's body that were sent
}

func (r Request) String() string {
	s := fmt.Sprintf("%s %s", r.Op, r.Key)
	if r.From != 0 || r.To != -1 {
		s += fmt.Sprintf(" [%d,%d)", r.From, r.To)
	}
	return fmt.Sprintf("%s: %d", s, r.Status)
}

// Open reports whether the exchange had yet to end when it was copied.
func (r Request) Open() bool { return r.Ended.IsZero() }

// OK reports whether the exchange has ended in a success.
func (r Request) OK() bool { return r.Status/100 == 2 }

func describe(r *http.Request) Request {
	d := Request{
		To: -1, Size: r.ContentLength,
		Token:   r.Header.Get("X-Amz-Security-Token"),
		MD5:     r.Header.Get("Content-MD5") != "",
		Trailer: r.Header.Get("X-Amz-Trailer") != "" || strings.HasPrefix(r.Header.Get("X-Amz-Content-Sha256"), "STREAMING-"),
	}
	d.Bucket, d.Key, _ = strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	d.Op = opOf(r, d.Key)
	switch d.Op {
	case List, ListUploads:
		d.Key = r.URL.Query().Get("prefix")
	case Get:
		// What the header lacks keeps its default.
		if n, _ := fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-%d", &d.From, &d.To); n == 2 {
			d.To++
		}
	case Delete:
		if d.Key != "" {
			d.Keys = []string{d.Key}
		} else if d.Keys = batchKeys(r); len(d.Keys) > 0 {
			d.Key = d.Keys[0]
		}
	}
	return d
}

func opOf(r *http.Request, key string) Op {
	query := r.URL.Query()
	switch get, post := r.Method == http.MethodGet, r.Method == http.MethodPost; {
	case r.Method == http.MethodHead:
		return Head
	case get && query.Has("uploads"):
		return ListUploads
	case get && query.Has("list-type"):
		return List
	case get && key != "":
		return Get
	case post && query.Has("uploads"):
		return BeginUpload
	case post && query.Has("uploadId"):
		return CompleteUpload
	case post && query.Has("delete"):
		return Delete
	case r.Method == http.MethodPut && query.Has("uploadId"):
		return PutPart
	case r.Method == http.MethodPut && key == "":
		return CreateBucket
	case r.Method == http.MethodPut:
		return Put
	case r.Method == http.MethodDelete && query.Has("uploadId"):
		return AbortUpload
	case r.Method == http.MethodDelete:
		return Delete
	}
	return Other
}

// batchKeys returns none for a broken body, which is the store's to refuse.
func batchKeys(r *http.Request) []string {
	var batch struct {
		Keys []string `xml:"Object>Key"`
	}
	if body, err := bufferBody(r); err != nil || xml.Unmarshal(body, &batch) != nil {
		return nil
	}
	return batch.Keys
}

// Requests returns, in order of arrival, those that every match accepts.
func (p *Proxy) Requests(match ...Match) []Request {
	p.mu.Lock()
	defer p.mu.Unlock()
	var found []Request
	accepts := All(match...)
	for _, r := range p.requests {
		if accepts(*r) {
			found = append(found, *r)
		}
	}
	return found
}

// Forget drops the records of all requests so far, open ones too.
func (p *Proxy) Forget() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requests = nil
}

// Overlap returns the most of the requests that were ever open at once.
func Overlap(requests []Request) int {
	var ends []time.Time
	for _, r := range requests {
		if !r.Open() {
			ends = append(ends, r.Ended)
		}
	}
	slices.SortFunc(ends, time.Time.Compare)
	most := 0
	for i, r := range slices.SortedFunc(slices.Values(requests), func(a, b Request) int { return a.Began.Compare(b.Began) }) {
		ended, _ := slices.BinarySearchFunc(ends, r.Began, time.Time.Compare)
		most = max(most, i+1-ended)
	}
	return most
}
