package api

import (
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// populate gives every list of a request two items, and every partition the number 7.
func populate(v reflect.Value) {
	switch v.Kind() {
	case reflect.Int32:
		v.SetInt(7)
	case reflect.Int16:
		v.SetInt(1)
	case reflect.String:
		v.SetString("name")
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		populate(v.Index(0))
		populate(v.Index(1))
	case reflect.Struct:
		for i := range v.NumField() {
			if v.Type().Field(i).IsExported() {
				populate(v.Field(i))
			}
		}
	}
}

// countCodes returns how many parts of a response have the code, and fails if
// one of them is about something that populate did not ask for.
func countCodes(t *testing.T, v reflect.Value, code int16) (n int) {
	switch v.Kind() {
	case reflect.Slice:
		for i := range v.Len() {
			n += countCodes(t, v.Index(i), code)
		}
	case reflect.Struct:
		for i := range v.NumField() {
			switch name, field := v.Type().Field(i).Name, v.Field(i); {
			case name == "ErrorCode" && field.Int() == int64(code):
				n++
			case name == "Partition" && field.Int() != 7:
				t.Errorf("%s is about partition %d", v.Type(), field.Int())
			case field.Kind() == reflect.Slice:
				n += countCodes(t, field, code)
			}
		}
	}
	return n
}

func TestEveryRequestThatNamesPartitionsCanBeRefused(t *testing.T) {
	const code = 44
	var untold []string
	for _, api := range Table().Versions() {
		for version := api.MinVersion; version <= api.MaxVersion && kmsg.RequestForKey(api.ApiKey) != nil; version++ {
			sent := kmsg.RequestForKey(api.ApiKey)
			populate(reflect.ValueOf(sent).Elem())
			sent.SetVersion(version)
			e, err := Table().Open(kmsg.NewRequestFormatter().AppendRequest(nil, sent, 1)[4:], 0)
			if err != nil {
				t.Fatal(err)
			}
			if e.Partitions == 0 {
				continue
			}
			req, err := e.Decode()
			if err != nil {
				t.Fatal(err)
			}
			resp, got := req.ResponseKind(), req.ResponseKind()
			if !refuseAll(req, resp, code, new("too many")) {
				untold = append(untold, kmsg.NameForKey(api.ApiKey))
			} else if err := got.ReadFrom(resp.AppendTo(nil)); err != nil || countCodes(t, reflect.ValueOf(got).Elem(), code) == 0 {
				t.Errorf("%s version %d: the client gets %+v, and %v", kmsg.NameForKey(api.ApiKey), version, got, err)
			}
		}
	}
	if want := []string{"AlterReplicaLogDirs", "DescribeLogDirs"}; !slices.Equal(slices.Compact(untold), want) {
		t.Errorf("%v close their connection, want only %v", untold, want)
	}
}
