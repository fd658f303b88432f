package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/firn/firn/integration/internal/harness"
)

const systemJDKs = "/usr/lib/jvm"

// jvmFlags are the heap and tuning flags of Kafka's start script.
var jvmFlags = []string{
	"-Xms1g", "-Xmx1g", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20",
	"-XX:InitiatingHeapOccupancyPercent=35", "-XX:MaxInlineLevel=15",
}

// findJava returns the java program for Kafka. The newest JDK comes before the
// default one, so that Kafka is measured at its best.
func findJava(named, javaHome, jdks string) string {
	if named != "" {
		return named
	}
	if javaHome != "" {
		return filepath.Join(javaHome, "bin", "java")
	}
	java, newest := "java", []int(nil)
	entries, _ := os.ReadDir(jdks) // without it, PATH decides
	for _, entry := range entries {
		home := filepath.Join(jdks, entry.Name())
		if version := jdkVersion(home); slices.Compare(version, newest) > 0 {
			java, newest = filepath.Join(home, "bin", "java"), version
		}
	}
	return java
}

var releaseVersion = regexp.MustCompile(`(?m)^JAVA_VERSION="(\d+(?:\.\d+)*)`)

// jdkVersion returns the numbers of a JDK's version, or nil if home is no JDK.
func jdkVersion(home string) (version []int) {
	release, _ := os.ReadFile(filepath.Join(home, "release"))
	match := releaseVersion.FindSubmatch(release)
	if match == nil {
		return nil
	}
	for digits := range strings.SplitSeq(string(match[1]), ".") {
		n, _ := strconv.Atoi(digits)
		version = append(version, n)
	}
	return version
}

var runtimeLine = regexp.MustCompile(`.*Runtime Environment.*`)

// describeJava returns a JVM's own word for its vendor and version.
func describeJava(t *scope, java string) string {
	said := harness.Run(t, harness.Command(java, "-version")).Stderr
	line := runtimeLine.FindString(said)
	if line == "" {
		t.Fatalf("%s does not seem to be a JVM; -version gave %q", java, said)
	}
	return line
}
