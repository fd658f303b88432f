package harness

import (
	"context"
	"regexp"
)

// Check fails the test on an error that needs no words added.
func Check(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// ExpectMatches checks that a tool's output matches a pattern at least n times.
func ExpectMatches(t T, output, pattern string, n int) {
	t.Helper()
	if found := len(regexp.MustCompile(pattern).FindAllStringIndex(output, n)); found < n {
		t.Errorf("found %d matches of %q, want %d, in:\n%.3000s", found, pattern, n, output)
	}
}

// InBackground runs work until the test ends. The function that it returns
// waits for work, which must succeed.
func InBackground(t T, what string, work func(context.Context) error) (finish func()) {
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		err = work(t.Context())
	}()
	t.Cleanup(func() { <-done })
	return func() {
		t.Helper()
		<-done
		must(t, what, err)
	}
}
