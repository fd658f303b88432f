package api

import (
	"reflect"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/limit"
	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/server"
)

const (
	// logDirsError is the first version of DescribeLogDirs with an error code for the whole.
	logDirsError = 3
	// maxExplained is how many items of a refusal carry its message.
	maxExplained = 1000
)

// refuseWide answers a request that names too many partitions, and carries out none
// of it. If no answer could say so, it closes the connection.
func (h *Handler) refuseWide(req server.Request) (server.Answer, error) {
	err := limit.RequestPartitions.Exceeded(meta.Refuse(kerr.PolicyViolation, "%s names %d partitions, and max.partitions.per.request is %d",
		kmsg.NameForKey(req.Header.Key), req.Partitions, h.settings.MaxRequestPartitions))
	c := h.newCall(req)
	if !refuseAll(req.Body, c.resp, c.code(err), message(err)) {
		return nil, err
	}
	return c, nil
}

// refuse gives each item of req the error, if there is one, and reports whether there is.
func (c *call) refuse(req kmsg.Request, err error) bool {
	if err != nil {
		refuseAll(req, c.resp, c.code(err), message(err))
	}
	return err != nil
}

// refuseAll gives each item of req the error in resp, and reports whether the client
// will hear of it.
func refuseAll(req kmsg.Request, resp kmsg.Response, code int16, message *string) bool {
	switch req := req.(type) {
	case *kmsg.ProduceRequest:
		if req.Acks == 0 {
			return false
		}
	case *kmsg.DescribeLogDirsRequest:
		if req.Version < logDirsError {
			return false
		}
	}
	e := echo{code: code, message: message}
	return e.refuse(reflect.ValueOf(req).Elem(), reflect.ValueOf(resp).Elem())
}

// An echo makes a response in the shape of its request. In every request that names
// partitions, kmsg calls a list and its keys the same on both sides.
type echo struct {
	code      int16
	message   *string
	explained int
}

var echoedKeys = []string{"Group", "TransactionalID", "ProducerID", "Topic", "TopicID", "Partition"}

// refuse puts the error as deep in out as there is a field for it, which is where
// clients look. It reports false if there is none.
func (e *echo) refuse(in, out reflect.Value) (told bool) {
	if in.Kind() != reflect.Struct { // a bare partition number
		set(out, "Partition", in)
		return e.blame(out)
	}
	for _, key := range echoedKeys {
		set(out, key, in.FieldByName(key))
	}
	for i := range in.NumField() {
		items, name := in.Field(i), in.Type().Field(i).Name
		if items.Kind() != reflect.Slice {
			continue
		}
		if list := out.FieldByName(name); list.Kind() == reflect.Slice && list.Type().Elem().Kind() == reflect.Struct {
			told = e.refuseEach(items, list) || told
		}
	}
	return told || e.blame(out)
}

func (e *echo) refuseEach(items, list reflect.Value) (told bool) {
	list.Set(reflect.MakeSlice(list.Type(), items.Len(), items.Len()))
	for i := range items.Len() {
		list.Index(i).Addr().Interface().(interface{ Default() }).Default()
		told = e.refuse(items.Index(i), list.Index(i)) || told
	}
	if !told {
		list.SetZero()
	}
	return told
}

func (e *echo) blame(out reflect.Value) bool {
	if e.explained < maxExplained && set(out, "ErrorMessage", reflect.ValueOf(e.message)) {
		e.explained++
	}
	set(out, "BaseOffset", reflect.ValueOf(int64(-1)))
	set(out, "RecordBatches", reflect.ValueOf([]byte{})) // Some clients cannot parse null.
	return set(out, "ErrorCode", reflect.ValueOf(e.code))
}

// set assigns v to the named field of out, if both exist and are of one type.
func set(out reflect.Value, name string, v reflect.Value) bool {
	field := out.FieldByName(name)
	fits := field.IsValid() && v.IsValid() && field.Type() == v.Type()
	if fits {
		field.Set(v)
	}
	return fits
}
