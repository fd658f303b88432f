package config

import (
	"maps"
	"slices"
	"strings"
)

func didYouMean(name string) string {
	if name == "" {
		return ""
	}
	return "; did you mean " + name + "?"
}

// nearest returns the name that is fewest edits from key, or "" if it would
// take edits to more than half of the key.
func nearest(key string, settings map[string]*setting) string {
	key = strings.ToLower(key)
	best, least := "", len(key)/2+1
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		// The lengths alone rule a name out, so a huge key costs nothing.
		if len(key)-len(name) >= least {
			continue
		}
		if d := editDistance(key, name); d < least {
			best, least = name, d
		}
	}
	return best
}

// editDistance is Levenshtein's, over bytes.
func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			replace := diagonal
			if a[i] != b[j] {
				replace++
			}
			diagonal = row[j+1]
			row[j+1] = min(replace, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
