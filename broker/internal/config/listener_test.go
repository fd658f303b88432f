package config

import (
	"os"
	"strings"
	"testing"
)

func TestListeners(t *testing.T) {
	host, err := os.Hostname()
	if err != nil {
		t.Fatal(err)
	}
	const ab = " listener.security.protocol.map=a:plaintext,B:PLAINTEXT,C:SSL"
	for settings, want := range map[string][]Listener{
		"listeners=PLAINTEXT://:9092":       {plaintext("PLAINTEXT", ":9092", host, 9092)},
		"listeners=PLAINTEXT://127.0.0.1:0": {plaintext("PLAINTEXT", "127.0.0.1:0", "127.0.0.1", 0)},
		"listeners=PLAINTEXT://[::1]:1":     {plaintext("PLAINTEXT", "[::1]:1", "::1", 1)},
		"listeners=PLAINTEXT://::1:1":       {plaintext("PLAINTEXT", "[::1]:1", "::1", 1)},

		"listeners=PLAINTEXT://0.0.0.0:1 advertised.listeners=PLAINTEXT://my_host:2": {plaintext("PLAINTEXT", "0.0.0.0:1", "my_host", 2)},
		"listeners=PLAINTEXT://h:1 advertised.listeners=PLAINTEXT://:2":              {plaintext("PLAINTEXT", "h:1", host, 2)},

		"listeners=PLAINTEXT://h:1 advertised.listeners=CONTROLLER://h:2":   {plaintext("PLAINTEXT", "h:1", "h", 1)},
		"listeners=A://h:1,C://0.0.0.0:2 controller.listener.names=c" + ab:  {plaintext("A", "h:1", "h", 1)},
		"listeners=A://h:0,B://h:0" + ab:                                    {plaintext("A", "h:0", "h", 0), plaintext("B", "h:0", "h", 0)},
		"listeners=A://127.0.0.1:1,B://[::1]:1" + ab:                        {plaintext("A", "127.0.0.1:1", "127.0.0.1", 1), plaintext("B", "[::1]:1", "::1", 1)},
		"listeners=A://:1,B://:2 advertised.listeners=B://y:9,A://x:9" + ab: {plaintext("A", ":1", "x", 9), plaintext("B", ":2", "y", 9)},
		"listeners=A://:1,B://0.0.0.0:2 advertised.listeners=A://x:1" + ab:  {plaintext("A", ":1", "x", 1), plaintext("B", "0.0.0.0:2", host, 2)},
	} {
		t.Run(settings, func(t *testing.T) { equal(t, load(t, strings.Fields(settings)...).Listeners, want) })
	}
}

func TestProfilesWithoutAnHTTPListenerGetAWarning(t *testing.T) {
	warned(t, load(t, "http.pprof.enable=true", "http.listener="), "http.pprof.enable", "http.listener is empty")
	notWarned(t, load(t, "http.pprof.enable=true"), "http.pprof.enable")
	notWarned(t, load(t, "http.listener="), "http.pprof.enable")
}
