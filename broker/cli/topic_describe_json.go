package cli

import "github.com/firn/firn/broker/internal/status"

type topicDetailJSON struct {
	topicSummaryJSON
	Settings []topicSettingJSON   `json:"settings"`
	States   []partitionStateJSON `json:"partition_states"`
	Problems []string             `json:"problems"`
}

type topicSettingJSON struct {
	Key   string `json:"key"`
	Value string `json:"value"`
	SetBy string `json:"set_by"`
}

type partitionStateJSON struct {
	Partition     int32   `json:"partition"`
	Leader        int32   `json:"leader"` // -1: none
	Replicas      []int32 `json:"replicas"`
	InSync        []int32 `json:"in_sync"`
	LogStart      *int64  `json:"log_start"`
	HighWatermark *int64  `json:"high_watermark"`
}

func (t *topicDescriber) detailJSON(summary topicSummaryJSON, s settings, placed []status.Placement, offsets map[int32]bounds) topicDetailJSON {
	detail := topicDetailJSON{summary, []topicSettingJSON{}, nil, append([]string{}, partitionProblems(placed)...)}
	for _, row := range t.settingsTable(s)[1:] {
		detail.Settings = append(detail.Settings, topicSettingJSON{row[0], row[1], row[2]})
	}
	for _, p := range placed {
		state := partitionStateJSON{Partition: p.Index, Leader: p.Leader, Replicas: p.Replicas, InSync: append([]int32{}, p.InSync...)}
		if b := offsets[p.Index]; b.err == nil {
			state.LogStart, state.HighWatermark = &b.start, &b.end
		}
		detail.States = append(detail.States, state)
	}
	return detail
}
