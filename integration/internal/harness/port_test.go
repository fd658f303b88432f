package harness

import "testing"

// Among this many random ports, some would be the same if a claim excluded nobody.
func TestNoAddressIsGivenOutTwice(t *testing.T) {
	given := map[string]bool{}
	for range 500 {
		addr := FreeAddr(t)
		if given[addr] {
			t.Fatalf("%s was given out twice", addr)
		}
		given[addr] = true
	}
}
