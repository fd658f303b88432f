package cli

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func readLines(ctx context.Context, in io.Reader, limit int) ([]string, error) {
	input := lines{in: in, limit: limit}
	var got []string
	for line := range input.all(ctx) {
		got = append(got, string(line))
	}
	return got, input.err
}

func TestLineEndings(t *testing.T) {
	for input, want := range map[string][]string{
		"":             nil,
		"a\nb\n":       {"a", "b"},
		"a\r\nb\r\n":   {"a", "b"},
		"a\nb":         {"a", "b"},
		"a\n\n\r\nb\n": {"a", "", "", "b"},
		" a\rb\xff\n":  {" a\rb\xff"}, //nolint:gocritic // The space is part of the input.
	} {
		if got, err := readLines(t.Context(), strings.NewReader(input), 10); !slices.Equal(got, want) || err != nil {
			t.Errorf("%q has the lines %q, %v; want %q", input, got, err, want)
		}
	}
}

func TestLineLimitIsExactWhateverTheEnding(t *testing.T) {
	for _, limit := range []int{10, 200_000} {
		for _, ending := range []string{"", "\n", "\r\n"} {
			fits := strings.Repeat("x", limit)
			got, err := readLines(t.Context(), strings.NewReader("a\n"+fits+ending), limit)
			if !slices.Equal(got, []string{"a", fits}) || err != nil {
				t.Errorf("limit %d, ending %q: a line that fits gave %d lines, %v", limit, ending, len(got), err)
			}
			got, err = readLines(t.Context(), strings.NewReader("a\n"+fits+"x"+ending), limit)
			if !slices.Equal(got, []string{"a"}) || err == nil || !strings.Contains(err.Error(), "line 2 is longer") {
				t.Errorf("limit %d, ending %q: a long line gave %d lines, %v", limit, ending, len(got), err)
			}
		}
	}
}

func TestFailedReadYieldsNoPartOfALine(t *testing.T) {
	broken := errors.New("broken")
	got, err := readLines(t.Context(), io.MultiReader(strings.NewReader("whole\npar"), iotest.ErrReader(broken)), 10)
	if !slices.Equal(got, []string{"whole"}) || !errors.Is(err, broken) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestSilentInputDoesNotDelayAnInterrupt(t *testing.T) {
	in, typist := io.Pipe()
	defer typist.Close()
	ctx, interrupt := context.WithCancel(t.Context())
	interrupt()
	if _, err := readLines(ctx, in, 10); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
