package status

import (
	"fmt"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/words"
)

// Kept is what a restore that kept disks has left for an operator to do.
type Kept struct {
	// Awaited are the brokers that have yet to start on their disks.
	Awaited []int32 `json:"awaited,omitempty"`
	// Adopted are the topics that it found only on disk, until their settings are changed.
	Adopted []string `json:"adopted,omitempty"`
}

func keptOf(im *meta.Image) Kept {
	k := Kept{Awaited: im.Awaited()}
	for _, t := range im.Adopted() {
		k.Adopted = append(k.Adopted, t.Name)
	}
	return k
}

func (k Kept) problems() (lines []string) {
	if len(k.Awaited) > 0 {
		lines = append(lines, fmt.Sprintf("the restore waits for %s to start on the kept disks, and no partition has a leader until then; "+
			"if a disk is lost, give it up with 'firn cluster remove %d'", words.Brokers(k.Awaited), k.Awaited[0]))
	}
	if len(k.Adopted) > 0 {
		lines = append(lines, fmt.Sprintf("the restore found %s only on disk (%s), with no settings; every record is kept until you set "+
			"cleanup.policy, retention.ms and retention.bytes again", words.Count(len(k.Adopted), "topic"), words.List(k.Adopted, NamesShown)))
	}
	return lines
}
