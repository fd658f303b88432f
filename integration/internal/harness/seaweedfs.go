package harness

import (
	"net"
	"net/http"
	"os"
	"strings"
)

// SeaweedFSBucket starts a SeaweedFS of the test's own, and makes a bucket on it.
// The bucket's Server cannot be started again.
func SeaweedFSBucket(t T, driver string) *Bucket {
	t.Helper()
	OnlyFull(t)
	cmd := Command(Tool(t, "weed"), strings.Fields(`-logtostderr server -s3 -dir=. -ip=127.0.0.1 -master.peers=none -master.telemetry=false
		-s3.port.iceberg=0 -filer.localSocket=filer.sock -s3.localSocket=s3.sock -volume.max=1000 -volume.minFreeSpace=0`)...)
	addrs := map[string]string{}
	for _, part := range []string{"master", "volume", "filer", "s3"} {
		addrs[part] = FreeAddr(t)
		_, port, _ := net.SplitHostPort(addrs[part])
		_, rpcPort, _ := net.SplitHostPort(FreeAddr(t))
		cmd.Args = append(cmd.Args, "-"+part+".port="+port, "-"+part+".port.grpc="+rpcPort)
		t.Cleanup(func() { os.Remove("/tmp/seaweedfs-" + part + "-grpc-" + rpcPort + ".sock") }) // No flag moves it.
	}
	cmd.Dir = t.TempDir()
	cmd.Env = append(cmd.Env, "HOME="+cmd.Dir, "AWS_ACCESS_KEY_ID="+AccessKey, "AWS_SECRET_ACCESS_KEY="+SecretKey)

	server, err := newMinIO("", "", addrs["s3"])
	must(t, "make a client for SeaweedFS", err)
	server.process = Spawn(t, cmd)
	must(t, "start SeaweedFS", server.process.awaitReady(func() bool {
		status, _, _ := httpGet(server.URL + "/healthz")
		return status == http.StatusOK
	}))
	return server.NewBucket(t, driver)
}
