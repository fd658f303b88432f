package store

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

const (
	codeAccessDenied = "AccessDenied"
	codeInvalidRange = "InvalidRange"
	codeNoSuchBucket = "NoSuchBucket"
	codeNoSuchKey    = "NoSuchKey"
	codeNoSuchUpload = "NoSuchUpload"
)

// refusal is an answer other than success, in the form of an S3 error document.
type refusal struct {
	Status  int    `xml:"-"` // 200 for one key of a batch delete
	Code    string // empty if the answer was no such document
	Message string
	Region  string // where the bucket is, if the store said

	keys *keys // of the request; nil for one key of a batch delete
}

func (r *refusal) Error() string {
	text := fmt.Sprintf("the store answered %d %s", r.Status, r.Code)
	if r.Code == "" {
		text += http.StatusText(r.Status)
	}
	if r.Message != "" {
		text += ": " + r.Message
	}
	return text
}

// Is goes by the code alone. Any proxy or web server can answer 404.
func (r *refusal) Is(target error) bool {
	return target == ErrNotFound && r.Code == codeNoSuchKey || target == ErrShort && r.Code == codeInvalidRange
}

func (r *refusal) throttled() bool {
	return r.Status == http.StatusTooManyRequests || strings.HasPrefix(r.Code, "SlowDown") || strings.HasSuffix(r.Code, "ThrottlingException")
}

// ofKeys reports whether the store does not accept the credentials, as against what
// they were to do. MinIO forgets temporary ones when they expire.
func (r *refusal) ofKeys() bool {
	return r.ofToken() || r.Code == "InvalidAccessKeyId" || r.Code == "SignatureDoesNotMatch"
}

func (r *refusal) ofToken() bool {
	return slices.Contains([]string{"ExpiredToken", "InvalidToken", "InvalidTokenId", "TokenRefreshRequired"}, r.Code)
}

func (r *refusal) passing() bool {
	switch r.Code {
	case "InternalError", "ServiceUnavailable", "RequestTimeout", "OperationAborted", "IncompleteBody", "BadDigest":
		return true
	}
	serverFault := r.Status >= http.StatusInternalServerError && r.Status != http.StatusNotImplemented
	return serverFault || r.throttled() || r.Status == http.StatusRequestTimeout
}

func refusedWith(err error, code string) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && r.Code == code
}

// leftovers gathers the keys that a batch delete failed on while it answered 200.
type leftovers struct {
	keys []string
	err  error // the first key's
}

func (l *leftovers) add(key, code, message string) {
	if code == codeNoSuchKey {
		return
	}
	l.keys = append(l.keys, key)
	if l.err == nil {
		l.err = fmt.Errorf("%s: %w", key, &refusal{Status: http.StatusOK, Code: code, Message: message})
	}
}
