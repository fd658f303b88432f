package store

import (
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// startSeaweedFS starts a master, a volume server, a filer and an S3 gateway in one
// process, and returns the gateway's address.
func startSeaweedFS(t *testing.T) string {
	t.Helper()
	if os.Getenv("FIRN_TEST_FULL") != "1" {
		t.Skip("runs only at full size: set FIRN_TEST_FULL=1")
	}
	cmd := exec.Command(tool(t, "weed", "compat-tools"))
	cmd.Args = strings.Fields(`weed -logtostderr server -s3 -dir=. -ip=127.0.0.1 -master.peers=none -master.telemetry=false
		-s3.port.iceberg=0 -filer.localSocket=filer.sock -s3.localSocket=s3.sock -volume.max=1000 -volume.minFreeSpace=0`)
	var addr string
	for _, part := range []string{"master", "volume", "filer", "s3"} {
		rpc, web := freeAddr(t), freeAddr(t)
		_, rpcPort, _ := net.SplitHostPort(rpc)
		_, webPort, _ := net.SplitHostPort(web)
		cmd.Args, addr = append(cmd.Args, "-"+part+".port="+webPort, "-"+part+".port.grpc="+rpcPort), web
		// No flag moves this socket.
		t.Cleanup(func() { os.Remove("/tmp/seaweedfs-" + part + "-grpc-" + rpcPort + ".sock") })
	}
	cmd.Dir = t.TempDir()
	cmd.Env = []string{"HOME=" + cmd.Dir, "AWS_ACCESS_KEY_ID=" + testAccessKey, "AWS_SECRET_ACCESS_KEY=" + testSecretKey}
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	awaitHealthy(t, "http://"+addr+"/healthz", nil)
	return addr
}
