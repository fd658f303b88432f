package config

import (
	"bytes"
	"flag"
	"os"
	"strings"
	"testing"
	"text/template"
)

var update = flag.Bool("update", false, "rewrite docs/settings.md")

func TestReferenceIsCurrent(t *testing.T) {
	const path = "../../../docs/settings.md"
	want := reference(t)
	if *update {
		if err := os.WriteFile(path, want, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, want) {
		t.Fatal("docs/settings.md is stale; run: go generate ./broker/internal/config")
	}
}

type (
	referenceRow     struct{ Names, Values, Default, Live, Doc string }
	referenceSection struct {
		Title string
		Rows  []referenceRow
	}
	referenceProtection struct{ Key, Off, Unsafe string }
	referenceFeature    struct {
		Feature string
		Keys    patterns
	}
)

func reference(t *testing.T) []byte {
	page := struct {
		Sections    []referenceSection
		Protections []referenceProtection
		Meaningless patterns
		Lacking     []referenceFeature
	}{Meaningless: meaningless}
	for _, sec := range table {
		section := referenceSection{Title: sec.title}
		for _, s := range sec.settings {
			section.Rows = append(section.Rows, rowOf(&s))
		}
		page.Sections = append(page.Sections, section)
	}
	for _, p := range protections {
		page.Protections = append(page.Protections, referenceProtection{p.key, p.off, p.unsafe})
	}
	for _, group := range lacking {
		page.Lacking = append(page.Lacking, referenceFeature{group.feature, group.keys})
	}

	var out bytes.Buffer
	tmpl, err := template.New("settings.md.tmpl").Funcs(template.FuncMap{"keys": quoted}).ParseFiles("testdata/settings.md.tmpl")
	if err == nil {
		err = tmpl.Execute(&out, page)
	}
	if err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

var terse = strings.NewReplacer("a whole number from ", "", "a whole number, ", "")

func rowOf(s *setting) referenceRow {
	row := referenceRow{Values: terse.Replace(s.kind.expect), Doc: s.documentation()}
	def := s.def
	switch {
	case s.broker == "":
		row.Names = "`" + s.topic + "` (topic only)"
	case s.topic == "":
		row.Names = "`" + s.broker + "`"
	case s.topic == s.broker:
		row.Names = "`" + s.topic + "` (topic and broker)"
	default:
		row.Names = "`" + s.topic + "`<br>`" + s.broker + "`"
		def = string((&Broker{}).get(s.broker))
	}
	if def == never {
		row.Default = "2<sup>63</sup>-1: no limit"
	} else if def != "" {
		row.Default = quoted(split(def))
	}
	if len(s.synonyms) > 0 {
		row.Doc += " If `" + s.broker + "` is unset: `" + strings.Join(s.synonyms, "`, then `") + "`."
	}
	switch {
	case agreed[s.broker] != "":
		row.Live = "for all brokers"
	case s.broker == "" || s.changesLive():
		row.Live = "yes"
	case s.topic != "":
		row.Live = "on a topic"
	}
	row.Doc += map[reach]string{perListener: " Also by listener.", perMechanism: " Also by listener and mechanism."}[s.reach]
	if s.secret {
		row.Doc += " Never logged or described."
	}
	return row
}

func quoted(keys []string) string { return "`" + strings.Join(keys, "`, `") + "`" }
