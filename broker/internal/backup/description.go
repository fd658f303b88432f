package backup

import (
	"encoding/json"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/tier"
)

// FormatVersion is that of the descriptions that this build writes.
// docs/metadata.md describes it.
const FormatVersion = tier.DescriptionVersion

// description holds nothing that changes without the catalog's revision, so
// any two of one revision are the same, whoever wrote them.
type description struct {
	Version    int         `json:"version"`
	ClusterID  string      `json:"cluster_id"`
	Generation int32       `json:"generation"`
	Revision   int64       `json:"revision"`
	Topics     []topic     `json:"topics"`
	Tombstones []tombstone `json:"tombstones"`
}

type topic struct {
	ID         meta.TopicID      `json:"id"`
	Name       string            `json:"name"`
	Partitions int               `json:"partitions"`
	Replicas   [][]int32         `json:"replicas"`
	Config     map[string]string `json:"config,omitempty"`
}

type tombstone struct {
	ID       meta.TopicID `json:"id"`
	Name     string       `json:"name"`
	Revision int64        `json:"revision"`
}

func encodeDescription(im *meta.Image) ([]byte, error) {
	d := description{
		Version:    FormatVersion,
		ClusterID:  im.Cluster.ID,
		Generation: im.Cluster.Generation,
		Revision:   im.CatalogRevision,
		Topics:     []topic{},
		Tombstones: []tombstone{},
	}
	for _, t := range im.Topics() {
		replicas := make([][]int32, len(t.Partitions))
		for i, p := range t.Partitions {
			replicas[i] = p.Replicas
		}
		d.Topics = append(d.Topics, topic{ID: t.ID, Name: t.Name, Partitions: len(replicas), Replicas: replicas, Config: t.Config})
	}
	for _, t := range im.Tombstones() {
		d.Tombstones = append(d.Tombstones, tombstone(t))
	}
	return json.Marshal(d)
}
