package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/firn/firn/broker/internal/config"
	"github.com/firn/firn/broker/internal/restore"
)

// restoreNotesShown is how many notes of one kind a restore prints. Its JSON has them all.
const restoreNotesShown = 10

// writeRestore ends with the summary, which a long table would otherwise scroll away.
func writeRestore(out io.Writer, r *restore.Report, settings *config.Broker) error {
	if rows := restoredTable(r); len(rows) > 1 {
		if err := rows.write(out); err != nil {
			return err
		}
		fmt.Fprintln(out)
	}
	if notes := restoreNotes(r); len(notes) > 0 {
		writeLines(out, append(notes, ""))
	}
	writeLines(out, slices.Concat(restoreSummary(r), afterRestore(r, settings)))
	return nil
}

// restoredTable gives neighbouring partitions that have never held anything one row.
func restoredTable(r *restore.Report) table {
	rows := table{{"TOPIC", "PARTITION", "START", "RESTORED TO", "NEWEST RECORD", "SIZE"}}
	for _, t := range r.Topics {
		for i := 0; i < len(t.Partitions); i++ {
			p, newest := t.Partitions[i], "-"
			number := decimal(p.Index)
			for p.End == 0 && i+1 < len(t.Partitions) && t.Partitions[i+1].End == 0 {
				i++
				number = fmt.Sprintf("%d-%d", p.Index, i)
			}
			if p.Time != nil {
				newest = p.Time.Format(time.RFC3339)
			}
			rows.add(t.Name, number, decimal(p.Start), decimal(p.End), newest, roughSize(p.Bytes))
		}
	}
	return rows
}

func restoreNotes(r *restore.Report) []string {
	var damaged, skipped, cut, clamped []string
	for _, t := range r.Topics {
		for _, p := range t.Partitions {
			name := fmt.Sprintf("%s-%d", t.Name, p.Index)
			if p.Damage != "" {
				damaged = append(damaged, name+": "+strings.ReplaceAll(p.Damage, "\n", "; "))
			}
			skipped = append(skipped, p.Skipped...)
			for _, x := range p.Cut {
				outcome := "aborted"
				if x.Committed {
					outcome = "committed"
				}
				cut = append(cut, fmt.Sprintf("%s: producer %d from offset %d, %s", name, x.ProducerID, x.First, outcome))
			}
		}
	}
	for _, g := range r.Offsets.Groups {
		for _, c := range g.Clamped {
			clamped = append(clamped, fmt.Sprintf("%s in %s-%d: from %d to %d", g.ID, c.Topic, c.Partition, c.From, c.To))
		}
	}
	return slices.Concat(
		noteList("Damaged, so that less may come back than was uploaded:", append(damaged, r.Offsets.Damage...)),
		noteList("Passed over for an earlier manifest:", skipped),
		noteList("Transactions that are cut by the restored end, and keep their outcome:", cut),
		noteList("Group offsets that move to the restored start or end:", clamped))
}

func noteList(heading string, notes []string) []string {
	if len(notes) == 0 {
		return nil
	}
	lines := []string{heading}
	for _, note := range notes[:min(len(notes), restoreNotesShown)] {
		lines = append(lines, "  "+note)
	}
	if more := len(notes) - restoreNotesShown; more > 0 {
		lines = append(lines, fmt.Sprintf("  and %d more; --json lists them all", more))
	}
	return lines
}

func restoreSummary(r *restore.Report) []string {
	var (
		partitions, bytes int64
		times, empty      []string
	)
	for _, t := range r.Topics {
		for _, p := range t.Partitions {
			if partitions, bytes = partitions+1, bytes+p.Bytes; p.Time != nil {
				times = append(times, p.Time.Format(time.RFC3339))
			}
		}
		if !slices.ContainsFunc(t.Partitions, func(p restore.Partition) bool { return p.End > 0 }) {
			empty = append(empty, t.Name)
		}
	}
	verb := "Restored"
	if r.DryRun {
		verb = "Would restore"
	}
	lines := []string{fmt.Sprintf("%s cluster %s as generation %d: %s with %s and %s, the offsets of %s, %s and %s.",
		verb, r.ClusterID, r.Generation, count(len(r.Topics), "topic"), count(partitions, "partition"), roughSize(bytes),
		count(len(r.Offsets.Groups), "group"), count(r.ACLs, "ACL"), count(r.Quotas, "quota"))}
	if len(r.Kept) > 0 {
		return lines
	}
	if slices.Sort(times); len(times) > 1 && times[0] != times[len(times)-1] {
		lines = append(lines, fmt.Sprintf("The partitions' newest records are from %s to %s.", times[0], times[len(times)-1]))
	}
	if len(empty) > 0 {
		lines = append(lines, "The bucket has no record of "+inWords(empty, restoreNotesShown)+".")
	}
	if n := len(r.Offsets.Unsaved); n > 0 {
		lines = append(lines, "The bucket has no copy of "+count(n, "partition")+" of __consumer_offsets; any group there begins with no offsets.")
	}
	return lines
}

// afterRestore says what to do next.
func afterRestore(r *restore.Report, settings *config.Broker) []string {
	lines := []string{"Users, and settings given to a single running broker or to groups, do not come back. " +
		"Retention applies at once: put any default that you had changed into the brokers' settings first."}
	switch before := len(r.Brokers); {
	case r.DryRun:
		return append(lines, "This was a dry run, and nothing was written.")
	case len(r.Kept) > 0:
		return append(lines, "That is the bucket's part. Start "+brokersNamed(r.Kept)+" on the old log dirs: leaders are elected once all have said what they hold.")
	case len(settings.Etcd.Endpoints) == 0:
		return append(lines, "Start the broker with these settings; its etcd is in "+settings.Etcd.Dir+".")
	case before > 1:
		return append(lines, fmt.Sprintf("Start brokers with these settings and empty log dirs. The first serves at once, and with %d every partition has its replicas again.", before))
	}
	return append(lines, "Start brokers with these settings and empty log dirs.")
}
