package protocol

import (
	"bytes"
	"encoding/binary"
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var formatter = kmsg.NewRequestFormatter(kmsg.FormatterClientID("tester"))

func frameOf(req kmsg.Request, version int16) []byte {
	req.SetVersion(version)
	return formatter.AppendRequest(nil, req, 42)
}

func read(table *Table, stream []byte) (Header, kmsg.Request, error) {
	frame := stream[sizeBytes:]
	if err := table.Admit(int16(binary.BigEndian.Uint16(frame)), len(frame)); err != nil {
		return Header{}, nil, err
	}
	return table.Decode(frame)
}

func TestEveryAdvertisedVersionDecodesAndNoOther(t *testing.T) {
	table := NewTable()
	for _, api := range table.Versions() {
		if known := kmsg.RequestForKey(api.ApiKey).MaxVersion(); api.MaxVersion > known {
			t.Errorf("%s: kmsg stops at version %d", describe(api.ApiKey), known)
		}
		for version := api.MinVersion - 1; version <= api.MaxVersion+1; version++ {
			sent := filledRequest(api.ApiKey)
			h, req, err := read(table, frameOf(sent, version))
			if want := (Header{api.ApiKey, version, 42, "tester"}); h != want {
				t.Errorf("got %+v, want %+v", h, want)
			}
			if version < api.MinVersion || version > api.MaxVersion {
				if !errors.Is(err, ErrVersion) {
					t.Errorf("%+v: %v", h, err)
				}
			} else if err != nil || !bytes.Equal(req.AppendTo(nil), sent.AppendTo(nil)) {
				t.Errorf("%+v: got %+v and %v", h, req, err)
			}
		}
	}
}

func TestBadFramesAreRefusedBeforeTheirBodyArrives(t *testing.T) {
	for name, c := range map[string]struct {
		key  int16
		size int
		want error
	}{
		"a large produce":    {0, 8 << 20, nil},
		"a bare header":      {18, minHeaderBytes, nil},
		"less than a header": {18, minHeaderBytes - 1, ErrMalformed},
		"over its own cap":   {18, 8 << 20, ErrMalformed},
		"an unknown key":     {999, 20, ErrMalformed},
		"a negative key":     {-1, 20, ErrMalformed},
	} {
		if err := NewTable().Admit(c.key, c.size); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func TestEveryCutOfARequestIsMalformed(t *testing.T) {
	for _, version := range []int16{3, 9, 13} {
		frame := frameOf(filledRequest(0), version)[sizeBytes:]
		for n := range frame {
			if _, _, err := NewTable().Decode(frame[:n]); !errors.Is(err, ErrMalformed) {
				t.Errorf("version %d cut at %d: %v", version, n, err)
			}
		}
	}
}

func TestNullClientIDAndHeaderTagsAreSkipped(t *testing.T) {
	want := &kmsg.ApiVersionsRequest{Version: 3, ClientSoftwareName: "name"}
	h, req, err := NewTable().Decode(want.AppendTo([]byte{0, 18, 0, 3, 0, 0, 0, 1, 0xff, 0xff, 1, 5, 2, 'x', 'y'}))
	if err != nil || h.ClientID != "" || req.(*kmsg.ApiVersionsRequest).ClientSoftwareName != "name" {
		t.Errorf("got %+v, %+v and %v", h, req, err)
	}
}

type privateRequest struct{ kmsg.SASLHandshakeRequest }

func (*privateRequest) Key() int16 { return 10_000 }

func TestPrivateRequestIsAdvertisedAndDecoded(t *testing.T) {
	table := NewTable(API{Key: 10_000, Max: 1, New: func() kmsg.Request { return new(privateRequest) }})
	if listed := table.Versions(); listed[len(listed)-1].ApiKey != 10_000 {
		t.Errorf("not in %v", listed)
	}
	frame := frameOf(&privateRequest{kmsg.SASLHandshakeRequest{Mechanism: "body"}}, 1)
	if _, req, err := read(table, frame); err != nil || req.(*privateRequest).Mechanism != "body" {
		t.Errorf("got %+v and %v", req, err)
	}
	if _, _, err := read(NewTable(), frame); !errors.Is(err, ErrMalformed) {
		t.Errorf("another table: %v", err)
	}
}
