package console

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"testing"
)

var update = flag.Bool("update", false, "rewrite testdata/api.txt")

// The file is the promise: a change may add lines to it, and no more.
func TestTheAPIIsStable(t *testing.T) {
	c := consoleOf(troubled("text"))
	var got bytes.Buffer
	for _, path := range []string{"/cluster", "/topics", "/topics/orders", "/tiering", "/groups", "/groups/text", "/topics/none"} {
		got.WriteString("GET " + apiPrefix + path + "\n")
		if err := json.Indent(&got, get(c, apiPrefix+path).Body.Bytes(), "", " "); err != nil {
			t.Fatal(err)
		}
	}
	const file = "testdata/api.txt"
	if *update {
		if err := os.WriteFile(file, got.Bytes(), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if want, err := os.ReadFile(file); err != nil || !bytes.Equal(got.Bytes(), want) {
		t.Errorf("the answers are not those in %s (%v); run with -update, and see what git shows", file, err)
	}
}
