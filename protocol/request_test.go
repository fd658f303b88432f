package protocol

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var formatter = kmsg.NewRequestFormatter(kmsg.FormatterClientID("tester"))

func frameOf(req kmsg.Request, version int16) []byte {
	req.SetVersion(version)
	return formatter.AppendRequest(nil, req, 42)
}

func read(table *Table, stream []byte, maxBytes int) (Header, kmsg.Request, error) {
	r := bufio.NewReader(bytes.NewReader(stream))
	size, err := table.NextFrame(r, maxBytes)
	if err != nil {
		return Header{}, nil, err
	}
	frame := make([]byte, size)
	if _, err := io.ReadFull(r, frame); err != nil {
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
			h, req, err := read(table, frameOf(sent, version), 1<<20)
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
	start := func(size int32, key int16) []byte {
		return binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint32(nil, uint32(size)), uint16(key))
	}
	for name, c := range map[string]struct {
		stream []byte
		want   error
	}{
		"nothing":           {nil, io.EOF},
		"half a length":     {[]byte{0, 0}, io.ErrUnexpectedEOF},
		"half a key":        {start(20, 0)[:5], io.ErrUnexpectedEOF},
		"negative":          {start(-1, 0), ErrMalformed},
		"below a header":    {start(9, 0)[:4], ErrMalformed},
		"over the listener": {start(8<<20+1, 0), ErrMalformed},
		"over its own cap":  {start(2<<20, kmsg.Metadata.Int16()), ErrMalformed},
		"large produce":     {start(8<<20, kmsg.Produce.Int16()), nil},
		"unknown key":       {start(20, 999), ErrMalformed},
		"HTTP":              {[]byte("GET / HTTP/1.1\r\n"), ErrMalformed},
	} {
		if _, err := NewTable().NextFrame(bufio.NewReader(bytes.NewReader(c.stream)), 8<<20); !errors.Is(err, c.want) {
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
	if _, req, err := read(table, frame, 100); err != nil || req.(*privateRequest).Mechanism != "body" {
		t.Errorf("got %+v and %v", req, err)
	}
	if _, _, err := read(NewTable(), frame, 100); !errors.Is(err, ErrMalformed) {
		t.Errorf("another table: %v", err)
	}
}

func FuzzDecode(f *testing.F) {
	table := NewTable()
	for _, api := range table.Versions() {
		f.Add(frameOf(filledRequest(api.ApiKey), api.MinVersion)[sizeBytes:])
		f.Add(frameOf(filledRequest(api.ApiKey), api.MaxVersion)[sizeBytes:])
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		h, req, err := table.Decode(frame)
		if err == nil && (req.Key() != h.Key || req.GetVersion() != h.Version) {
			t.Fatalf("%+v decoded as %+v", h, req)
		}
		if err != nil && !errors.Is(err, ErrMalformed) && !errors.Is(err, ErrVersion) {
			t.Fatalf("an error of no kind: %v", err)
		}
	})
}
