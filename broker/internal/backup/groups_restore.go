package backup

import (
	"context"
	"errors"
	"slices"

	"github.com/firn/firn/broker/internal/group"
	"github.com/firn/firn/tier/store"
)

// maxListings bounds how often a reader begins again because an object has gone. A cluster
// that still runs deletes one only long after it has written a later one.
const maxListings = 5

// SavedGroups is what a bucket has of an offsets topic.
type SavedGroups struct {
	// Copies has the newest sound one of each partition that has any.
	Copies map[int32]group.Copy
	// Damage names the objects that were passed over for older ones, or for none.
	Damage []*Damage
}

// ReadGroups reads the objects of the generation that wrote the cluster's description. An
// earlier one's offsets belong to other logs, and a later one's to an interrupted restore.
func ReadGroups(ctx context.Context, objects GroupObjects, generation int32) (saved SavedGroups, err error) {
	for range maxListings {
		if saved, err = readGroups(ctx, objects, generation); !errors.Is(err, store.ErrNotFound) {
			break
		}
	}
	return saved, err
}

func readGroups(ctx context.Context, objects GroupObjects, generation int32) (SavedGroups, error) {
	listing, err := listGroups(ctx, objects)
	if err != nil {
		return SavedGroups{}, err
	}
	saved := SavedGroups{Copies: map[int32]group.Copy{}}
	var read groupsListing
	for _, name := range listing.of(generation) {
		if read.supersedes(name) {
			continue
		}
		copies, err := getGroups(ctx, objects, name)
		if damage, ok := errors.AsType[*Damage](err); ok {
			saved.Damage = append(saved.Damage, damage)
			continue
		}
		if err != nil {
			return SavedGroups{}, err
		}
		read = append(read, name)
		for p, c := range copies {
			if _, later := saved.Copies[p]; !later {
				c.Batches = slices.Clone(c.Batches) // The rest of the object need not stay in memory.
				saved.Copies[p] = c
			}
		}
	}
	return saved, nil
}

// RestoreGroups stores the copies that a generation's coordinators begin with. They must
// cover every partition. They replace those of an earlier attempt, even one that is still
// running and writes last: it has fitted its offsets to other ends.
func RestoreGroups(ctx context.Context, objects GroupObjects, generation, attempt int32, copies map[int32]group.Copy) error {
	return putGroups(ctx, objects, rank{generation: generation, revision: restoredRevision, sequence: int64(attempt)}, copies)
}
