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
	// Users are left out: whoever reads the bucket must not get to guess at passwords.
	ACLs   []meta.ACLText `json:"acls,omitempty"`
	Quotas []quota        `json:"quotas,omitempty"`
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

type quota struct {
	User     meta.QuotaName `json:"user,omitzero"`
	ClientID meta.QuotaName `json:"client_id,omitzero"`
	Limits   meta.Quota     `json:"limits"`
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
	for a := range im.ACLs().All() {
		d.ACLs = append(d.ACLs, a.Text())
	}
	for e, limits := range im.Quotas().All() {
		d.Quotas = append(d.Quotas, quota{User: e.User, ClientID: e.ClientID, Limits: limits})
	}
	return json.Marshal(d)
}
