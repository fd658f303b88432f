package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/firn/firn/tier"
)

// findingsShown bounds the lines about one partition. JSON has more.
const findingsShown = 20

// verifyReport is what 'tier verify' prints.
type verifyReport struct {
	// Result is sound, damaged or, if nothing is damaged of what could be checked, incomplete.
	Result     string `json:"result"`
	Bucket     string `json:"bucket"`
	Cluster    string `json:"cluster_id"`
	Generation int32  `json:"generation"`
	Deep       bool   `json:"deep"`
	verifyTotals
	Partitions []verifiedPartition `json:"partitions"`
	Findings   []verifyFinding     `json:"findings"`
	Warnings   []string            `json:"warnings"`
}

type verifyTotals struct {
	Segments    int   `json:"segments"`
	Bytes       int64 `json:"bytes"`
	Faults      int   `json:"faults"`
	Unchecked   int   `json:"unchecked"`
	Orphans     int   `json:"orphans"`
	OrphanBytes int64 `json:"orphan_bytes"`
}

func (t *verifyTotals) add(o verifyTotals) {
	*t = verifyTotals{t.Segments + o.Segments, t.Bytes + o.Bytes, t.Faults + o.Faults, t.Unchecked + o.Unchecked, t.Orphans + o.Orphans, t.OrphanBytes + o.OrphanBytes}
}

func (t verifyTotals) result() string {
	switch {
	case t.Faults > 0:
		return "damaged"
	case t.Unchecked > 0:
		return "incomplete"
	}
	return "sound"
}

type verifiedPartition struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Start     int64  `json:"log_start"`
	End       int64  `json:"tiered_end"`
	verifyTotals
	OrphanKeys []string `json:"orphan_keys,omitzero"` // the first few
}

type verifyFinding struct {
	Problem   tier.Problem `json:"problem"`
	Kind      string       `json:"kind"`
	Key       string       `json:"key"`
	Topic     string       `json:"topic,omitzero"`
	Partition *int32       `json:"partition,omitzero"`
	// Both are null unless the offsets are known. To is exclusive.
	From    *int64 `json:"from_offset"`
	To      *int64 `json:"to_offset"`
	Message string `json:"message"`
	Advice  string `json:"advice"`
}

const (
	recordsAdvice = "A leader that still has those records on disk uploads them again when its scrub comes to them; lower remote.storage.scrub.interval.ms to hurry it. " +
		"Otherwise put the object back from a backup or an earlier version, or give up the partition's records up to there with DeleteRecords."
	gapAdvice       = "No object is known for those offsets. Give them up with DeleteRecords, or consumers wait there."
	uncheckedAdvice = "That says nothing about those objects. Put right what the message names, and run this again; 'firn tier check' tries the store."
)

// adviceByKind is for what is missing or damaged.
var adviceByKind = map[string]string{
	"segment": recordsAdvice, "index": recordsAdvice, "page": recordsAdvice,
	"keys": "A key list holds no record. The next compaction of that segment writes another.",
	"manifest": "Do not restart that partition's brokers: its leader writes another manifest at its next upload or scrub. " +
		"If none is running, put the object back from a backup; without it a restore goes by an older one, if there is any.",
	"partition": "Do not restart that partition's brokers: its leader writes another manifest at its next upload or scrub. " +
		"If none is running, put the manifest back from a backup. If the partition's first upload was cut short, there never was one.",
	"topic":       "A restore would leave that topic out. If it exists, any change to a topic has a running cluster describe itself again; if it was deleted, delete that folder.",
	"description": "Without its description the cluster cannot be restored. A running cluster writes another at the next change to a topic; otherwise put it back from a backup.",
	"groups":      "A restore would give those groups older offsets, or none. A running coordinator saves them again after their next commit, or when it restarts, unless its version saves none.",
	"generation":  `A generation's object holds no data. Write it again as {"version":1,"cluster_id":"ID","generation":N}.`,
}

func newVerifyReport(v *verifier) *verifyReport {
	return &verifyReport{
		Bucket: v.bucket.String(), Cluster: v.Description.ClusterID, Generation: v.Generation(), Deep: v.Deep,
		Partitions: []verifiedPartition{}, Findings: []verifyFinding{}, Warnings: []string{},
	}
}

func (r *verifyReport) addLog(l tier.VerifiedLog) {
	totals := verifyTotals{l.Segments, l.Bytes, l.Lost, l.Unchecked, l.Orphans.Objects, l.Orphans.Bytes}
	r.verifyTotals.add(totals)
	r.Partitions = append(r.Partitions, verifiedPartition{l.ID.Topic, l.ID.Partition, l.Start, l.End, totals, l.Orphans.Keys})
	r.add(&l.ID, l.Findings...)
	if l.Orphans.Beyond {
		r.Warnings = append(r.Warnings, fmt.Sprintf("%s has segments beyond offset %d, where its newest manifest ends. An upload was cut short, or a newer manifest is lost: "+
			"compare with 'firn tier status'", l.ID, l.End))
	}
}

// add counts findings unless they are a log's, which has counted them.
func (r *verifyReport) add(log *tier.ID, findings ...tier.Finding) {
	for _, f := range findings {
		out := verifyFinding{Problem: f.Problem, Kind: f.Kind, Key: f.Key, Message: f.Err.Error(), Advice: adviceByKind[f.Kind]}
		counted := &r.Faults
		switch f.Problem {
		case tier.Unchecked:
			out.Advice, counted = uncheckedAdvice, &r.Unchecked
		case tier.Gap:
			out.Advice = gapAdvice
		}
		if !strings.Contains(out.Message, f.Key) {
			out.Message = f.Key + ": " + out.Message
		}
		if log == nil {
			*counted++
		} else if out.Topic, out.Partition = log.Topic, &log.Partition; f.To > 0 || f.Kind != "manifest" && f.Kind != "partition" {
			out.From, out.To = &f.From, &f.To
		}
		r.Findings = append(r.Findings, out)
	}
}

// failure is nil if all is sound.
func (r *verifyReport) failure() error {
	switch {
	case r.Faults > 0 && r.Unchecked > 0:
		return fmt.Errorf("%s has %s, and not all of it could be checked", r.Bucket, count(r.Faults, "fault"))
	case r.Faults > 0:
		return fmt.Errorf("%s has %s", r.Bucket, count(r.Faults, "fault"))
	case r.Unchecked > 0:
		return fmt.Errorf("not all of %s could be checked; the rest is sound", r.Bucket)
	}
	return nil
}

func (r *verifyReport) write(out io.Writer) error {
	writeLines(out, []string{"Bucket: " + r.Bucket, fmt.Sprintf("Cluster: %s, generation %d", r.Cluster, r.Generation), ""})
	if len(r.Partitions) > 0 {
		if err := r.byTopic().write(out); err != nil {
			return err
		}
		fmt.Fprintln(out)
	}
	r.writeFindings(out)
	writeLabelled(out, "WARNING", append(r.orphanLines(), r.Warnings...)...)
	if r.Result == "sound" {
		how := "Every block and batch was read."
		if !r.Deep {
			how = "Their indexes and sizes were checked; --deep reads their records too."
		}
		fmt.Fprintf(out, "No fault in %s of %s. %s\n", count(r.Segments, "segment"), count(len(r.Partitions), "partition"), how)
	}
	return nil
}

func (r *verifyReport) byTopic() table {
	rows := table{{"TOPIC", "PARTITIONS", "SEGMENTS", "SIZE", "FAULTS", "ORPHANS", "RESULT"}}
	for rest := r.Partitions; len(rest) > 0; {
		var sum verifyTotals
		n := 0
		for ; n < len(rest) && rest[n].Topic == rest[0].Topic; n++ {
			sum.add(rest[n].verifyTotals)
		}
		rows.add(rest[0].Topic, decimal(n), decimal(sum.Segments), roughSize(sum.Bytes), decimal(sum.Faults), decimal(sum.Orphans), sum.result())
		rest = rest[n:]
	}
	return rows
}

// writeFindings gives each piece of advice once, after them all.
func (r *verifyReport) writeFindings(out io.Writer) {
	var advice []string
	shown := map[partitionID]int{}
	for _, f := range r.Findings {
		if !slices.Contains(advice, f.Advice) {
			advice = append(advice, f.Advice)
		}
		id := partitionID{f.Topic, *cmp.Or(f.Partition, new(int32))}
		if shown[id]++; shown[id] <= findingsShown {
			writeLabelled(out, strings.ToUpper(string(f.Problem)), f.place()+f.Message)
		}
	}
	for _, p := range r.Partitions {
		if id, more := (partitionID{p.Topic, p.Partition}), p.Faults+p.Unchecked-findingsShown; more > 0 {
			writeLabelled(out, "NOTE", fmt.Sprintf("%s has %d more", id, more))
		}
	}
	writeLabelled(out, "WHAT TO DO", advice...)
}

// place says what a finding costs.
func (f verifyFinding) place() string {
	if f.Partition == nil {
		return ""
	}
	switch id := (partitionID{f.Topic, *f.Partition}); {
	case f.From == nil:
		return fmt.Sprintf("%s, any offset in the bucket: ", id)
	case *f.From == *f.To:
		return fmt.Sprintf("%s, no record: ", id)
	default:
		return fmt.Sprintf("%s, offsets %d to %d: ", id, *f.From, *f.To-1)
	}
}

func (r *verifyReport) orphanLines() []string {
	i := slices.IndexFunc(r.Partitions, func(p verifiedPartition) bool { return p.Orphans > 0 })
	if i < 0 {
		return nil
	}
	return []string{fmt.Sprintf("%s, %s in all, such as %s. No manifest lists them, and they cost only space. A partition's leader deletes its own within six hours",
		count(r.Orphans, "orphan"), roughSize(r.OrphanBytes), r.Partitions[i].OrphanKeys[0])}
}
