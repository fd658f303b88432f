package cli

import (
	"strconv"
	"strings"
)

// groupSummaryJSON is an entry of group list.
type groupSummaryJSON struct {
	Group       string   `json:"group"`
	Protocol    string   `json:"protocol"`
	Purpose     string   `json:"protocol_type,omitzero"`
	State       string   `json:"state"`
	MemberCount int      `json:"member_count"`
	Lag         *int64   `json:"lag"`
	Topics      []string `json:"topics"`
}

// groupDetailJSON is the result of group describe.
type groupDetailJSON struct {
	groupSummaryJSON
	Assignor    string            `json:"assignor"`
	Coordinator int32             `json:"coordinator"`
	Partitions  []groupOffsetJSON `json:"partitions"`
	Members     []groupMemberJSON `json:"members"`
}

type groupOffsetJSON struct {
	Topic         string  `json:"topic"`
	Partition     int32   `json:"partition"`
	Committed     *int64  `json:"committed"`
	HighWatermark *int64  `json:"high_watermark"`
	Lag           *int64  `json:"lag"`
	Member        *string `json:"member"`
}

type groupMemberJSON struct {
	Member   string  `json:"member"`
	Instance *string `json:"instance"`
	Client   string  `json:"client"`
	Host     string  `json:"host"`
}

func (g *groupReport) summaryJSON(ends highWatermarks) groupSummaryJSON {
	return groupSummaryJSON{g.id, g.protocol, g.purpose, g.state, len(g.members), g.knownLag(ends, g.partitions()...), append([]string{}, g.topics()...)}
}

func (g *groupReport) detailJSON(ends highWatermarks) groupDetailJSON {
	detail, owners := groupDetailJSON{g.summaryJSON(ends), g.assignor, g.coordinator, []groupOffsetJSON{}, []groupMemberJSON{}}, g.owners()
	for _, p := range g.partitions() {
		detail.Partitions = append(detail.Partitions, groupOffsetJSON{p.topic, p.index, entryOrNil(g.committed, p), entryOrNil(ends, p), g.knownLag(ends, p), entryOrNil(owners, p)})
	}
	for _, m := range g.members {
		detail.Members = append(detail.Members, groupMemberJSON{m.id, m.instance, m.client, strings.TrimPrefix(m.host, "/")})
	}
	return detail
}

// knownLag is nil where a table has "-" or "?".
func (g *groupReport) knownLag(ends highWatermarks, partitions ...partitionID) *int64 {
	lag, err := strconv.ParseInt(g.lag(ends, partitions...), 10, 64)
	if err != nil {
		return nil
	}
	return &lag
}

func entryOrNil[V any](entries map[partitionID]V, p partitionID) *V {
	if v, ok := entries[p]; ok {
		return &v
	}
	return nil
}
