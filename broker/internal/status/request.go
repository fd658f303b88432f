package status

import (
	"encoding/json"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// Key is the request's API key, clear of Kafka's own and of the ranges at
	// 10000 and 15000 that other brokers have taken. It must be listed in
	// ApiVersions, as a kgo client sends nothing that the broker does not list.
	// Other clients pass over keys that they do not know.
	Key int16 = 18000

	// MaxVersion is the newest version of the request. A new field in a Report
	// needs no new version.
	MaxVersion int16 = 0
)

// Request asks one broker for its Report. On the wire it is an array of
// strings, behind a header without tags.
type Request struct {
	kind
	// Topics limits the report's partitions to these topics. Empty means all.
	Topics []string
}

// Response answers a Request. On the wire it is an error code and then the
// report, as JSON in a bytes field.
type Response struct {
	kind
	ErrorCode int16
	Report    Report
}

// kind holds what kmsg asks of a request and its response alike.
type kind struct{ version int16 }

func (*kind) Key() int16           { return Key }
func (*kind) MaxVersion() int16    { return MaxVersion }
func (*kind) IsFlexible() bool     { return false }
func (k *kind) GetVersion() int16  { return k.version }
func (k *kind) SetVersion(v int16) { k.version = v }

// ResponseKind returns an empty response of the request's version.
func (r *Request) ResponseKind() kmsg.Response { return &Response{kind: r.kind} }

// AppendTo appends the request's body to dst.
func (r *Request) AppendTo(dst []byte) []byte {
	dst = kbin.AppendArrayLen(dst, len(r.Topics))
	for _, topic := range r.Topics {
		dst = kbin.AppendString(dst, topic)
	}
	return dst
}

// ReadFrom decodes a request's body. It keeps no reference to src.
func (r *Request) ReadFrom(src []byte) error {
	in := kbin.Reader{Src: src}
	r.Topics = nil
	for n := in.ArrayLen(); n > 0 && in.Ok(); n-- {
		r.Topics = append(r.Topics, in.String())
	}
	return in.Complete()
}

// RequestKind returns an empty request of the response's version.
func (r *Response) RequestKind() kmsg.Request { return &Request{kind: r.kind} }

// AppendTo appends the response's body to dst. Like kmsg's own types, it
// returns nil if the response cannot be encoded.
func (r *Response) AppendTo(dst []byte) []byte {
	report, err := json.Marshal(r.Report)
	if err != nil {
		return nil
	}
	return kbin.AppendBytes(kbin.AppendInt16(dst, r.ErrorCode), report)
}

// ReadFrom decodes a response's body.
func (r *Response) ReadFrom(src []byte) error {
	in := kbin.Reader{Src: src}
	r.ErrorCode = in.Int16()
	report := in.Bytes()
	if err := in.Complete(); err != nil {
		return err
	}
	r.Report = Report{}
	if err := json.Unmarshal(report, &r.Report); err != nil {
		return fmt.Errorf("decode status report: %w", err)
	}
	return nil
}
