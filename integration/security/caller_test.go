package security

import (
	"encoding/binary"
	"encoding/json"
	"io"
	"net"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

// A caller is a bare connection. It sends just what it is told, in the version that it is told.
type caller struct {
	conn     net.Conn
	clientID string
}

// dialAs logs in by PLAIN, with the user's name as its password, unless user is empty.
func dialAs(t *testing.T, addr, user string) caller {
	conn, err := net.Dial("tcp", addr)
	harness.Check(t, err)
	t.Cleanup(func() { conn.Close() })
	c := caller{conn, "caller"}
	if user != "" {
		c.must(t, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"})
		c.must(t, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00" + user + "\x00" + user)})
	}
	return c
}

func (c caller) ask(t *testing.T, req kmsg.Request) kmsg.Response {
	t.Helper()
	harness.Check(t, c.conn.SetDeadline(time.Now().Add(harness.Patience)))
	_, err := c.conn.Write(kmsg.NewRequestFormatter(kmsg.FormatterClientID(c.clientID)).AppendRequest(nil, req, 1))
	harness.Check(t, err)
	var size uint32
	harness.Check(t, binary.Read(c.conn, binary.BigEndian, &size))
	frame := make([]byte, size)
	_, err = io.ReadFull(c.conn, frame)
	harness.Check(t, err)
	resp, body := req.ResponseKind(), frame[4:]
	if resp.IsFlexible() && resp.Key() != kmsg.ApiVersions.Int16() {
		body = body[1:] // no tags
	}
	harness.Check(t, resp.ReadFrom(body))
	return resp
}

// must is ask for a request that has to succeed.
func (c caller) must(t *testing.T, req kmsg.Request) kmsg.Response {
	t.Helper()
	resp := c.ask(t, req)
	if codes := errorCodes(resp); codes != nil {
		t.Fatalf("%s fails with %v: %+v", kmsg.NameForKey(req.Key()), codes, resp)
	}
	return resp
}

// errorCodes returns each error that an answer has anywhere, once.
func errorCodes(resp kmsg.Response) (codes []int16) {
	var walk func(name string, v reflect.Value)
	walk = func(name string, v reflect.Value) {
		switch {
		case name == "ErrorCode" && v.Int() != 0:
			codes = append(codes, int16(v.Int()))
		case v.Kind() == reflect.Struct:
			for f, field := range v.Fields() {
				walk(f.Name, field)
			}
		case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Struct:
			for i := range v.Len() {
				walk("", v.Index(i))
			}
		}
	}
	walk("", reflect.ValueOf(resp).Elem())
	slices.Sort(codes)
	return slices.Compact(codes)
}

// Firn's own requests.
const (
	privateStatus   kmsg.Key = 18000
	privateProbe    kmsg.Key = 18001
	privateForecast kmsg.Key = 18002
)

// An opaque is one of those, or its answer, with the body left as bytes.
type opaque struct {
	key       kmsg.Key
	version   int16
	body      []byte
	ErrorCode int16
}

func (o *opaque) Key() int16                  { return o.key.Int16() }
func (o *opaque) MaxVersion() int16           { return o.version }
func (o *opaque) GetVersion() int16           { return o.version }
func (o *opaque) SetVersion(v int16)          { o.version = v }
func (o *opaque) IsFlexible() bool            { return false }
func (o *opaque) AppendTo(dst []byte) []byte  { return append(dst, o.body...) }
func (o *opaque) RequestKind() kmsg.Request   { return &opaque{key: o.key, version: o.version} }
func (o *opaque) ResponseKind() kmsg.Response { return &opaque{key: o.key, version: o.version} }

func (o *opaque) ReadFrom(body []byte) error {
	if o.body = body; o.key != privateProbe {
		o.ErrorCode = int16(binary.BigEndian.Uint16(body))
		return nil
	}
	return json.Unmarshal(body, &struct {
		Code *int16 `json:"error_code"`
	}{&o.ErrorCode})
}
