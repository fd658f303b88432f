package remote

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/firn/firn/tier/internal/segment"
	"github.com/firn/firn/tier/store"
)

// The newest versions that this code reads of the objects that belong to no partition.
const (
	DescriptionVersion = 1
	generationVersion  = 1
)

// checkVersion refuses a JSON object that a later Firn wrote. One that is gone or
// damaged passes, since nothing else is read from it.
func (b *Bucket) checkVersion(ctx context.Context, key string, known int) error {
	data, err := b.get(ctx, key)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	var object struct {
		Version int `json:"version"`
	}
	_ = json.Unmarshal(data, &object)
	return segment.CheckVersion(key, object.Version, known)
}
