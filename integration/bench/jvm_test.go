package main

import (
	"os"
	"path/filepath"
	"testing"
)

func TestJavaIsTheNamedOneOrJavaHomesOrTheNewest(t *testing.T) {
	jdks := t.TempDir()
	for name, release := range map[string]string{
		"a": `JAVA_VERSION="25.0.9"`, "b": `JAVA_VERSION="25.0.10"`, "c": `JAVA_VERSION="9"`, "d": `JAVA_VERSION="1.8.0_402"`, "e": "",
	} {
		if err := os.Mkdir(filepath.Join(jdks, name), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(jdks, name, "release"), []byte("OS_NAME=\"Linux\"\n"+release), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct{ named, home, jdks, want string }{
		{"mine", "home", jdks, "mine"},
		{"", "home", jdks, "home/bin/java"},
		{"", "", jdks, filepath.Join(jdks, "b/bin/java")},
		{"", "", filepath.Join(jdks, "none"), "java"},
	} {
		if got := findJava(c.named, c.home, c.jdks); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
