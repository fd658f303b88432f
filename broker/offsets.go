package broker

import (
	"cmp"
	"context"
	"time"

	"github.com/firn/firn/broker/internal/backup"
	"github.com/firn/firn/broker/internal/group"
	"github.com/firn/firn/broker/internal/meta"
)

// offsetsPatience is how long a stop waits for the groups' offsets to reach the bucket.
const offsetsPatience = 3 * time.Second

func (s *startup) startGroups() {
	objects := func(topic meta.TopicID) backup.GroupObjects { return s.engine.Archive().GroupObjects(topic) }
	s.groups = group.Start(group.Config{
		Settings: s.settings.Groups, SettingsOf: s.replicas.GroupSettings, Image: s.replicas.Image, Terms: s.terms(group.Topic),
		Ends: s.replicas.Ends, RestoredEnds: s.replicas.RestoredEnds,
		Archive: s.keeper.KeepGroups(objects), UploadInterval: s.engine.UploadInterval, Logger: s.logger,
	})
	s.onClose(s.groups.Close)
	s.onClose(s.saveOffsets)
}

// saveOffsets runs twice in a stop: before the handover, since the successor may be stopping
// too, and after the last request.
func (s *startup) saveOffsets() {
	if cmp.Or(s.offsetsFault, s.engine.Err(), s.cluster.Err()) != nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), offsetsPatience)
	defer cancel()
	if s.offsetsFault = s.groups.Flush(ctx); s.offsetsFault != nil {
		s.logger.Warn("stopping without the groups' latest offsets in the bucket; their next coordinator saves them", "error", s.offsetsFault)
	}
}
