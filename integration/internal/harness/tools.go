package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// KafkaVersion is the release of Apache Kafka that `make tools` installs.
const KafkaVersion = "4.4.0"

// Tool returns the path of a program from .tools, or else from PATH. Without
// one the test is skipped.
func Tool(t T, name string) string {
	t.Helper()
	if path, err := exec.LookPath(toolsPath(t, "bin", name)); err == nil {
		return path
	}
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, name, err)
	}
	return path
}

func toolsPath(t T, elem ...string) string {
	t.Helper()
	root, err := moduleRoot()
	must(t, "find the module", err)
	return filepath.Join(root, ".tools", filepath.Join(elem...))
}

// Installed returns the path of something in .tools. Without it the test is
// skipped for want of what.
func Installed(t T, what string, elem ...string) string {
	t.Helper()
	path := toolsPath(t, elem...)
	if _, err := os.Stat(path); err != nil {
		Missing(t, what, err)
	}
	return path
}

// KafkaClassPath returns the class path of Kafka's broker, tools and client.
func KafkaClassPath(t T) string {
	t.Helper()
	return classPath(t, KafkaVersion)
}

func classPath(t T, version string) string {
	t.Helper()
	return filepath.Join(Installed(t, "the jars of Kafka "+version, "kafka", version), "*")
}

// Java prepares a class or a .java file, with its arguments, to run on Kafka's
// jars in a JVM that is tuned to start quickly.
func Java(t T, args ...string) *exec.Cmd {
	t.Helper()
	return JavaOn(t, KafkaVersion, args...)
}

// JavaOn is Java on the jars of a given release of Kafka.
func JavaOn(t T, version string, args ...string) *exec.Cmd {
	t.Helper()
	return java(t, classPath(t, version), args)
}

// CompileJava compiles a .java file on the jars of a release of Kafka, for a test
// that runs it many times. The function that it returns prepares a run.
func CompileJava(t T, version, file string) func(t T, args ...string) *exec.Cmd {
	t.Helper()
	classes := t.TempDir()
	Output(t, JavaOn(t, version, "com.sun.tools.javac.Main", "-proc:none", "-d", classes, file))
	return func(t T, args ...string) *exec.Cmd {
		class := strings.TrimSuffix(filepath.Base(file), ".java")
		return java(t, classes+":"+classPath(t, version), append([]string{class}, args...))
	}
}

func java(t T, classPath string, args []string) *exec.Cmd {
	t.Helper()
	return Command(Tool(t, "java"), append([]string{
		"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData",
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Dfile.encoding=UTF-8",
		"-cp", classPath,
	}, args...)...)
}

// KafkaTool prepares one of the classes behind Kafka's scripts, such as
// "TopicCommand" for kafka-topics.sh.
func KafkaTool(t T, class string, args ...string) *exec.Cmd {
	t.Helper()
	return Java(t, append([]string{"org.apache.kafka.tools." + class}, args...)...)
}

// KafkaTool runs one of Kafka's tools against the server and returns what it
// printed. The tool must succeed.
func (e *Endpoint) KafkaTool(class string, args ...string) string {
	e.t.Helper()
	return Output(e.t, KafkaTool(e.t, class, append([]string{"--bootstrap-server", e.Addr}, args...)...))
}

// Kcat runs kcat against the server and returns what it printed. It must succeed.
func (e *Endpoint) Kcat(stdin string, args ...string) string {
	e.t.Helper()
	// -F keeps the user's own kcat.conf out of it.
	cmd := Command(Tool(e.t, "kcat"), append([]string{"-F", os.DevNull, "-b", e.Addr}, args...)...)
	cmd.Stdin = strings.NewReader(stdin)
	return Output(e.t, cmd)
}
