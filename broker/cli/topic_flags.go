package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/firn/firn/broker/internal/config/units"
)

const unitsHelp = `Write durations like 30d, 1h30m or 2w, and sizes like 128MiB or 1.5GB. A limit
can be 'forever'. The value 'default' leaves a setting to the broker.`

// changes holds the topic settings that a command line names, by Kafka's key.
// A nil value returns a setting to the broker's default.
type changes map[string]*string

// put refuses a second, different value: one of the two was not meant.
func (c changes) put(key string, value *string) error {
	if old, ok := c[key]; ok && old != value && (old == nil || value == nil || *old != *value) {
		return fmt.Errorf("%s is given twice, with different values", key)
	}
	c[key] = value
	return nil
}

func (c changes) sets(key, value string) bool {
	return c[key] != nil && strings.EqualFold(*c[key], value)
}

// amountFlags are the flags that take a duration or a size.
var amountFlags = []struct {
	name, key string
	measure   units.Measure
	endless   bool
	usage     string
}{
	{"retention", keyRetentionAge, units.Durations, true, "delete records, from both tiers, after this `duration`"},
	{"retention-size", keyRetentionSize, units.Sizes, true, "delete a partition's oldest records beyond this `size`"},
	{"local-retention", keyLocalAge, units.Durations, true, "evict uploaded records from local disk after this `duration`"},
	{"local-retention-size", keyLocalSize, units.Sizes, true, "evict a partition's oldest uploaded records beyond this `size`"},
	{"segment-size", keySegmentSize, units.Sizes, false, "close a segment at this `size`"},
	{"segment-age", keySegmentAge, units.Durations, false, "close a segment after this `duration`"},
}

// flagsFor tells which flags stand for the settings that a broker's message
// names, on a line of its own, or returns "" if none does.
func flagsFor(message string) string {
	words := strings.FieldsFunc(message, func(r rune) bool { return r != '.' && !unicode.IsLetter(r) })
	var pairs []string
	for _, f := range amountFlags {
		if slices.Contains(words, f.key) {
			pairs = append(pairs, fmt.Sprintf("--%s sets %s", f.name, f.key))
		}
	}
	if len(pairs) == 0 {
		return ""
	}
	return "\n" + strings.Join(pairs, ", and ") + "; the value 'default' resets a setting"
}

// addFlags gives cmd the flags that create and alter share.
func (c changes) addFlags(cmd *cobra.Command) {
	for _, f := range amountFlags {
		cmd.Flags().Func(f.name, f.usage, func(text string) error {
			return c.putAmount(f.key, f.measure, f.endless, text)
		})
	}
	cmd.Flags().Func("tiering", "the `mode` of uploading: on, off, or paused (the bucket keeps what it has)", c.putTiering)
	cmd.Flags().Func("cleanup", "the `policy` that removes records: delete (by age and size), compact (keep the latest of each key), or compact,delete", c.putCleanup)
	cmd.Flags().Func("min-insync-replicas", "refuse writes with acks=all while fewer than this `number` of replicas are in sync", c.putMinISR)
	cmd.Flags().FuncP("config", "c", "any Kafka topic setting, as `key=value` (repeatable)", c.putPair)
}

// amendment is the changes to a topic that exists, which alter makes and explain supposes.
type amendment struct {
	changes      changes
	deleteRemote bool
}

func (a *amendment) addFlags(cmd *cobra.Command) {
	a.changes = changes{}
	a.changes.addFlags(cmd)
	cmd.Flags().Func("reset", "return the setting with this `key` to its default (repeatable)", func(key string) error {
		return a.changes.put(strings.TrimSpace(key), nil)
	})
	cmd.Flags().BoolVar(&a.deleteRemote, "delete-remote", false, "with --tiering off: delete the records that only the bucket holds")
}

// settle adds the changes that the flags imply together.
func (a *amendment) settle(cmd *cobra.Command) error {
	if a.deleteRemote {
		if !a.turnsTieringOff() {
			return usagef("--delete-remote goes with --tiering off")
		}
		a.changes[keyDeleteRemote] = new("true")
	}
	// Consent to deletion ends with the change that it was given for.
	if _, named := a.changes[keyDeleteRemote]; !named && cmd.Flags().Changed("tiering") && !a.turnsTieringOff() {
		a.changes[keyDeleteRemote] = nil
	}
	return nil
}

func (a *amendment) turnsTieringOff() bool { return a.changes.sets(keyTiering, "false") }

func (c changes) putAmount(key string, m units.Measure, endless bool, text string) error {
	if strings.EqualFold(strings.TrimSpace(text), "default") {
		return c.put(key, nil)
	}
	n, err := m.Parse(text)
	if err != nil {
		return err
	}
	if n == unlimited && !endless {
		return fmt.Errorf("a segment needs a limit, such as %s", m.Examples)
	}
	return c.put(key, new(decimal(n)))
}

func (c changes) putTiering(mode string) error {
	var enable, pause *string
	switch strings.ToLower(strings.TrimSpace(mode)) {
	case "on", "true", "yes":
		enable = new("true")
	case "off", "false", "no":
		enable = new("false")
	case "paused":
		enable, pause = new("true"), new("true")
	case "default":
	default:
		return errors.New("write on, off, paused or default")
	}
	return errors.Join(c.put(keyTiering, enable), c.put(keyPaused, pause))
}

func (c changes) putCleanup(policy string) error {
	switch policy = strings.ToLower(strings.ReplaceAll(policy, " ", "")); policy {
	case "default":
		return c.put(keyCleanup, nil)
	case "delete", "compact", "compact,delete", "delete,compact":
		return c.put(keyCleanup, &policy)
	}
	return errors.New("write delete, compact, compact,delete or default")
}

func (c changes) putMinISR(text string) error {
	if text = strings.TrimSpace(text); strings.EqualFold(text, "default") {
		return c.put(keyMinISR, nil)
	}
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil || n < 1 {
		return errors.New("write a number of at least 1, or default")
	}
	return c.put(keyMinISR, new(decimal(n)))
}

func (c changes) putPair(pair string) error {
	key, value, ok := strings.Cut(pair, "=")
	if key = strings.TrimSpace(key); !ok || key == "" {
		return errors.New("write key=value, as in compression.type=zstd")
	}
	return c.put(key, new(strings.TrimSpace(value)))
}

// atLeastOne checks the named flags, if they were given. Kafka's requests take
// -1 for the broker's default, so only a flag that was left out may mean that.
func atLeastOne(cmd *cobra.Command, names ...string) error {
	for _, name := range names {
		value := cmd.Flags().Lookup(name).Value.String()
		if cmd.Flags().Changed(name) && (value == "0" || value[0] == '-') {
			return usagef("--%s must be at least 1", name)
		}
	}
	return nil
}

// noteIdleLimits says which of the limits just set do nothing under p.
func (c changes) noteIdleLimits(log io.Writer, p policy) {
	for _, f := range amountFlags {
		switch value := c[f.key]; {
		case value == nil || strings.HasPrefix(*value, "-"): // It asks for no limit.
		case (f.key == keyRetentionAge || f.key == keyRetentionSize) && p.compaction != nil && p.total == noLimit:
			fmt.Fprintf(log, "Note: --%s (%s) has no effect while the topic is only compacted; to apply it, use --cleanup compact,delete.\n", f.name, f.key)
		case (f.key == keyLocalAge || f.key == keyLocalSize) && p.tiering != tieringOn:
			fmt.Fprintf(log, "Note: --%s (%s) has no effect while tiering is %s; to limit the disk, use --%s.\n",
				f.name, f.key, p.tiering, strings.TrimPrefix(f.name, "local-"))
		}
	}
}
