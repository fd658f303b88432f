package forecast

import (
	"encoding/json"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/config"
)

const (
	// Key is the request's API key, the next after those of the status and the probe.
	Key int16 = 18002
	// MaxVersion is the newest version of the request. A new field in a Report
	// needs no new version.
	MaxVersion int16 = 0
)

// Request asks one broker for its Report. On the wire, behind a header without tags,
// it is a string and an array of names, each with a value that is null for a deletion.
type Request struct {
	message
	Topic string
	// Changes are supposed, and not made. Each sets a value or deletes one.
	Changes []config.Change
}

// Response answers a Request. On the wire it is an error code, a nullable string, and
// then the report, as JSON in a bytes field.
type Response struct {
	message
	ErrorCode    int16
	ErrorMessage *string
	Report       Report
}

// message holds what kmsg asks of a request and its response alike.
type message struct{ version int16 }

func (*message) Key() int16           { return Key }
func (*message) MaxVersion() int16    { return MaxVersion }
func (*message) IsFlexible() bool     { return false }
func (m *message) GetVersion() int16  { return m.version }
func (m *message) SetVersion(v int16) { m.version = v }

// Change returns the change that sets a value, or deletes a nil one.
func Change(name string, value *string) config.Change {
	if value == nil {
		return config.Change{Name: name, Op: kmsg.IncrementalAlterConfigOpDelete}
	}
	return config.Change{Name: name, Op: kmsg.IncrementalAlterConfigOpSet, Value: value}
}

// ResponseKind returns an empty response of the request's version.
func (r *Request) ResponseKind() kmsg.Response { return &Response{message: r.message} }

// AppendTo appends the request's body to dst.
func (r *Request) AppendTo(dst []byte) []byte {
	dst = kbin.AppendArrayLen(kbin.AppendString(dst, r.Topic), len(r.Changes))
	for _, c := range r.Changes {
		dst = kbin.AppendNullableString(kbin.AppendString(dst, c.Name), c.Value)
	}
	return dst
}

// maxChanges is several times the number of topic settings.
const maxChanges = 256

// ReadFrom decodes a request's body. It keeps no reference to src.
func (r *Request) ReadFrom(src []byte) error {
	in := kbin.Reader{Src: src}
	r.Topic, r.Changes = in.String(), nil
	n := in.ArrayLen()
	if n > maxChanges {
		return fmt.Errorf("it lists %d changes, and may list %d", n, maxChanges)
	}
	for ; n > 0 && in.Ok(); n-- {
		r.Changes = append(r.Changes, Change(in.String(), in.NullableString()))
	}
	return in.Complete()
}

// RequestKind returns an empty request of the response's version.
func (r *Response) RequestKind() kmsg.Request { return &Request{message: r.message} }

// AppendTo appends the response's body to dst. Like kmsg's own types, it
// returns nil if the response cannot be encoded.
func (r *Response) AppendTo(dst []byte) []byte {
	report, err := json.Marshal(r.Report)
	if err != nil {
		return nil
	}
	return kbin.AppendBytes(kbin.AppendNullableString(kbin.AppendInt16(dst, r.ErrorCode), r.ErrorMessage), report)
}

// ReadFrom decodes a response's body.
func (r *Response) ReadFrom(src []byte) error {
	in := kbin.Reader{Src: src}
	r.ErrorCode, r.ErrorMessage, r.Report = in.Int16(), in.NullableString(), Report{}
	report := in.Bytes()
	if err := in.Complete(); err != nil {
		return err
	}
	if err := json.Unmarshal(report, &r.Report); err != nil {
		return fmt.Errorf("decode forecast: %w", err)
	}
	return nil
}
