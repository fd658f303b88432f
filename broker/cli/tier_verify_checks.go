package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/firn/firn/broker/internal/backup"
	groups "github.com/firn/firn/broker/internal/group"
	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/status"
	"github.com/firn/firn/tier"
	"github.com/firn/firn/tier/store"
)

const groupsPoll = 500 * time.Millisecond

// verifier is one run of 'tier verify'.
type verifier struct {
	*storedCluster
	tier.Verification
	// undescribed is why the description is of no use, if it is not. The Description then has
	// only the cluster's id, and the partitions are checked all the same.
	undescribed error
}

func lostDescription(err error) bool {
	_, damaged := errors.AsType[*backup.DamageError](err)
	return damaged || errors.Is(err, tier.ErrUndescribed)
}

func newVerifier(cmd *cobra.Command, source *bucketSource, where string) (*verifier, error) {
	c, loss := source.open(cmd, where)
	if !lostDescription(loss) {
		return &verifier{storedCluster: c}, loss
	}
	settings, err := source.load(where)
	if err != nil {
		return nil, err
	}
	settings.Store.CreateBucket = false
	bucket, err := store.Open(settings.Store)
	if err != nil {
		return nil, err
	}
	v := &verifier{storedCluster: &storedCluster{&backup.Stored{Store: bucket}, settings, bucket}, undescribed: loss}
	if err := v.findCluster(cmd.Context(), strings.TrimSpace(source.cluster)); err != nil {
		v.close()
		return nil, err
	}
	return v, nil
}

// findCluster follows an opening that got as far as the description.
func (v *verifier) findCluster(ctx context.Context, id string) (err error) {
	if id == "" {
		ids, err := tier.ArchivedClusters(ctx, v.bucket)
		if err != nil || len(ids) != 1 {
			return cmp.Or(err, v.undescribed)
		}
		id = ids[0]
	}
	v.Description.ClusterID, v.Reader = id, tier.NewArchiveReader(v.bucket, id)
	if v.Generations, err = v.Reader.Generations(ctx); err != nil || len(v.Generations) == 0 {
		return cmp.Or(err, v.undescribed)
	}
	return v.describeAgain(ctx) // The damage may have been done on the way here.
}

func (v *verifier) describeAgain(ctx context.Context) error {
	stored, err := backup.Open(ctx, v.bucket, v.Description.ClusterID)
	switch {
	case err == nil:
		v.Stored, v.undescribed = stored, nil
	case v.undescribed == nil || !lostDescription(err):
		return fmt.Errorf("cannot read %s: %w", v.bucket, err)
	}
	return nil
}

// run checks one topic, or all of the cluster if none is named.
func (v *verifier) run(ctx context.Context, log io.Writer, topic string) (*verifyReport, error) {
	logs, err := v.storedLogs(ctx, topic)
	if err != nil {
		return nil, err
	}
	var segments, bytes int64
	for _, l := range logs {
		segments, bytes = segments+int64(l.Segments), bytes+l.Bytes
	}
	stop := v.showVerified(log, len(logs), segments, bytes)
	verified, err := v.Reader.Verify(ctx, logs, &v.Verification)
	stop()
	if err != nil {
		return nil, err
	}

	// A topic is described before its first object, and as deleted before any goes. So only
	// a description from after the checks can say what they mean.
	report, before := newVerifyReport(v), v.Description
	if err := v.describeAgain(ctx); err != nil {
		report.add(nil, tier.Finding{Problem: tier.Unchecked, Kind: "description", Key: before.ClusterID + "/cluster/", Err: err})
	}
	if err := v.judgeLogs(ctx, report, before, logs, verified); err != nil {
		return nil, err
	}
	if v.undescribed != nil {
		report.add(nil, descriptionFinding(before.ClusterID, v.undescribed))
	}
	if topic == "" {
		v.checkCluster(ctx, report)
	}
	report.Result = report.result()
	return report, nil
}

// storedLogs returns them by topic, then partition, and none of a deleted topic.
func (v *verifier) storedLogs(ctx context.Context, topic string) ([]tier.StoredLog, error) {
	var only backup.Topic
	var err error
	if topic != "" && v.undescribed == nil {
		if only, err = v.namedTopic(topic); err != nil {
			return nil, err
		}
	}
	logs, err := v.Reader.StoredLogs(ctx, only.Name, only.ID)
	if err != nil {
		return nil, fmt.Errorf("cannot list %s: %w", v.bucket, err)
	}
	_, deleted := topicsByID(v.Description)
	logs = slices.DeleteFunc(logs, func(l tier.StoredLog) bool {
		return deleted[l.ID.TopicID] || topic != only.Name && topic != l.ID.Topic
	})
	slices.SortFunc(logs, func(a, b tier.StoredLog) int {
		return cmp.Or(strings.Compare(a.ID.Topic, b.ID.Topic), slices.Compare(a.ID.TopicID[:], b.ID.TopicID[:]), cmp.Compare(a.ID.Partition, b.ID.Partition))
	})
	return logs, nil
}

func topicsByID(d backup.Description) (names map[meta.TopicID]string, deleted map[meta.TopicID]bool) {
	names, deleted = map[meta.TopicID]string{}, map[meta.TopicID]bool{}
	for _, t := range d.Topics {
		names[t.ID] = t.Name
	}
	for _, t := range d.Tombstones {
		deleted[t.ID] = true
	}
	return names, deleted
}

// judgeLogs reports on the logs, but for those whose topics have been deleted meanwhile.
func (v *verifier) judgeLogs(ctx context.Context, report *verifyReport, before backup.Description, logs []tier.StoredLog, verified []tier.VerifiedLog) error {
	known, _ := topicsByID(before)
	names, deleted := topicsByID(v.Description)
	for i, l := range verified {
		name, described := names[l.ID.TopicID]
		switch {
		case described || v.undescribed != nil:
			l.ID.Topic = cmp.Or(name, l.ID.Topic)
			report.addLog(l)
		case deleted[l.ID.TopicID] || known[l.ID.TopicID] != "":
		default:
			if err := v.judgeStranger(ctx, report, logs[i].ID); err != nil {
				return err
			}
		}
	}
	return nil
}

// judgeStranger looks again at a log whose topic no description has shown, and which may
// have come and gone between two of them.
func (v *verifier) judgeStranger(ctx context.Context, report *verifyReport, id tier.ID) error {
	logs, err := v.Reader.StoredLogs(ctx, id.Topic, id.TopicID)
	logs = slices.DeleteFunc(logs, func(l tier.StoredLog) bool { return l.ID != id })
	if err != nil || len(logs) == 0 {
		return err
	}
	verified, err := v.Reader.Verify(ctx, logs, &tier.Verification{})
	if err != nil {
		return err
	}
	l, folder := verified[0], fmt.Sprintf("%s/topics/%s-%s/%d/", v.Description.ClusterID, id.Topic, meta.TopicID(id.TopicID), id.Partition)
	if l.Lost > 0 || l.Segments == 0 && l.Unchecked == 0 { // A deposed leader has written them after the topic was emptied.
		l = tier.VerifiedLog{ID: id, Orphans: tier.Orphans{Objects: logs[0].Objects, Bytes: logs[0].Bytes, Keys: []string{folder}}}
	} else if l.Unchecked == 0 {
		l.Lost, l.Findings = 1, []tier.Finding{{
			Problem: tier.Missing, Kind: "topic", Key: folder, From: l.Start, To: l.End,
			Err: fmt.Errorf("%s holds records of a topic that the cluster's description does not show", folder),
		}}
	}
	report.addLog(l)
	return nil
}

func descriptionFinding(clusterID string, err error) tier.Finding {
	if damage, ok := errors.AsType[*backup.DamageError](err); ok {
		return tier.Finding{Problem: tier.Damaged, Kind: "description", Key: damage.Key, Err: fmt.Errorf("%s is damaged: %w", damage.Key, damage.Err)}
	}
	key := clusterID + "/cluster/"
	return tier.Finding{Problem: tier.Missing, Kind: "description", Key: key, Err: fmt.Errorf("%s holds no description, and there are topics", key)}
}

// checkCluster sees to the objects that belong to no partition, and reads each twice before it accuses it.
func (v *verifier) checkCluster(ctx context.Context, report *verifyReport) {
	if v.Reader.VerifyGeneration(ctx, v.Generation()) != nil {
		if f := v.Reader.VerifyGeneration(ctx, v.Generation()); f != nil {
			report.add(nil, *f)
		}
	}
	offsets, exists := v.Topic(groups.Topic)
	if !exists {
		return
	}
	found := v.readGroups(ctx, offsets)
	unsaved := func(f tier.Finding) bool { return f.Problem == tier.Missing }
	if slices.ContainsFunc(found, unsaved) && !v.savesGroups(ctx) {
		report.Warnings = append(report.Warnings, "the bucket lacks groups' offsets, as the cluster's version of Firn does not save them")
		found = slices.DeleteFunc(found, unsaved)
	}
	// A coordinator saves its partitions a moment after the topic is made.
	for began := time.Now(); len(found) > 0; {
		found = v.readGroups(ctx, offsets)
		if !slices.ContainsFunc(found, unsaved) || time.Since(began) >= v.Patience || sleep(ctx, groupsPoll) != nil {
			break
		}
	}
	report.add(nil, found...)
}

// savesGroups goes by the description's checksum, which came with the same version.
func (v *verifier) savesGroups(ctx context.Context) bool {
	d, err := v.Reader.Description(ctx)
	return err != nil || strings.Contains(string(d.Body), `,"crc32c":`)
}

// readGroups reads what a restore would. Nothing lists these objects, so one that is missing
// shows only if no older one has its partitions.
func (v *verifier) readGroups(ctx context.Context, offsets backup.Topic) (found []tier.Finding) {
	objects := tier.OpenGroupObjects(v.bucket, v.Description.ClusterID, v.Description.Generation, offsets.ID)
	saved, err := backup.ReadGroups(ctx, objects, v.Description.Generation)
	if err != nil {
		return []tier.Finding{{Problem: tier.Unchecked, Kind: "groups", Key: objects.Key(""), Err: err}}
	}
	for _, damage := range saved.Damage {
		found = append(found, tier.Finding{Problem: tier.Damaged, Kind: "groups", Key: damage.Key, Err: damage})
	}
	var unsaved []status.Placement
	for p := range int32(offsets.Partitions) {
		if _, ok := saved.Copies[p]; !ok {
			unsaved = append(unsaved, status.Placement{Topic: offsets.Name, Index: p})
		}
	}
	if len(unsaved) > 0 && len(found) == 0 {
		err := fmt.Errorf("%s has no copy of %s", objects.Key(""), partitionsNamed(unsaved))
		found = append(found, tier.Finding{Problem: tier.Missing, Kind: "groups", Key: objects.Key(""), Err: err})
	}
	return found
}
