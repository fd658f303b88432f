package local

import (
	"encoding/json"
	"path/filepath"
)

// Reseal gives the content of a directory's JSON file its checksum, if it parses.
func Reseal(path string, data []byte) []byte {
	v := map[string]sealed{checkpointFile: new(checkpoint), compactionFile: new(storedCompaction)}[filepath.Base(path)]
	if v == nil || json.Unmarshal(data, v) != nil {
		return data
	}
	v.ownSeal().Checksum = sum(v)
	return encode(v)
}
