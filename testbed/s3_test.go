//go:build external

package testbed_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

const seaweedIdentities = `{"identities": [
	{"name": "cdn", "credentials": [{"accessKey": "cdn-key", "secretKey": "cdn-secret"}], "actions": ["Admin", "Read", "List", "Write"]}]}`

// startSeaweed runs an S3 server whose one key may do anything, with objects
// in the bucket "media". It returns the server's URL.
func startSeaweed(t *testing.T, objects map[string][]byte) string {
	ip, dir := reserveNetwork(t).Host(1).String(), t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "s3.json"), []byte(seaweedIdentities), 0o600))
	// weed adds 10000 to each port for gRPC, and names a socket in /tmp after that.
	first := 20000 + 4*rand.N(500)
	master, volume, filer, api := fmt.Sprint(first), fmt.Sprint(first+1), fmt.Sprint(first+2), fmt.Sprint(first+3)
	weed := exec.CommandContext(t.Context(), "weed", "-logdir=.", "server", "-dir=.", "-ip="+ip, "-ip.bind="+ip, "-master.telemetry=false",
		"-master.port="+master, "-master.volumeSizeLimitMB=16", "-master.electionTimeout=1s", "-volume.port="+volume, "-volume.minFreeSpace=1MiB",
		"-filer.port="+filer, "-filer.localSocket=filer.sock",
		"-s3", "-s3.port="+api, "-s3.port.iceberg=0", "-s3.config=s3.json", "-s3.localSocket=s3.sock")
	var log syncBuffer
	weed.Dir, weed.Stdout, weed.Stderr = dir, &log, &log
	must(t, weed.Start())
	t.Cleanup(func() {
		_ = weed.Wait()
		if t.Failed() {
			t.Logf("log of weed:\n%.8000s", log.String())
		}
		for i, role := range []string{"master", "volume", "filer", "s3"} {
			_ = os.Remove(fmt.Sprintf("/tmp/seaweedfs-%s-grpc-%d.sock", role, first+i+10000))
		}
	})
	client := &http.Transport{DisableKeepAlives: true}
	answers := func(status int, method string, u url.URL, body []byte) func() bool {
		return func() bool {
			req, err := http.NewRequestWithContext(patiently(t), method, u.String(), bytes.NewReader(body))
			must(t, err)
			resp, err := client.RoundTrip(req)
			return err == nil && resp.Body.Close() == nil && resp.StatusCode == status
		}
	}
	for name, data := range objects {
		object := url.URL{Scheme: "http", Host: ip + ":" + filer, Path: "/buckets/media/" + name}
		await(t, "weed to store "+name, answers(http.StatusCreated, http.MethodPut, object, data))
	}
	s3 := url.URL{Scheme: "http", Host: ip + ":" + api, Path: "/media/public/a.txt"}
	await(t, "weed to refuse a request that is not signed", answers(http.StatusForbidden, http.MethodGet, s3, nil))
	return "http://" + s3.Host
}

func TestPrivateBucketServesItsObjectsAndNothingElse(t *testing.T) {
	t.Parallel()
	video := randomBytes("video", 3<<20)
	s3 := startSeaweed(t, map[string][]byte{
		"public/a.txt": []byte("a"), "public/b c+d(é)&=~!.txt": []byte("b"), "public/dir/video.mp4": video, "secret.txt": []byte("hidden"),
	})
	bucket := func(path, secret string) []option {
		return []option{
			withFile("s3.env", "AWS_ACCESS_KEY_ID=cdn-key\nAWS_SECRET_ACCESS_KEY="+secret+"\n"),
			withSite(fmt.Sprintf("origin: %s%s\ns3: {region: us-east-1, credentials_file: s3.env}\nrules: [{path: \"*\", ttl: 1d}]", s3, path)),
		}
	}
	cdn := startCDN(t, 2, bucket("/media/public", "cdn-secret")...)

	for target, want := range map[string]string{
		"/a.txt": "a", "/a.txt?acl": "a", "/a.txt?v=2": "a", "/b%20c+d(%C3%A9)&=~!.txt": "b", "/missing": "NoSuchKey\n",
	} {
		if resp := cdn.get(target, "X-Amz-Date: 20200101T000000Z"); resp.body != want {
			t.Errorf("%s: status %d, body %.200q", target, resp.StatusCode, resp.body)
		}
	}
	if resp := cdn.get("/dir/video.mp4", "Range: bytes=2000000-2000099"); resp.body != string(video[2000000:2000100]) {
		t.Errorf("range: status %d with %d bytes", resp.StatusCode, len(resp.body))
	}
	if resp := cdn.get("/dir/video.mp4"); resp.body != string(video) {
		t.Errorf("whole: status %d with %d bytes", resp.StatusCode, len(resp.body))
	}
	if resp := cdn.do(cdn.request("HEAD", byDNS, "/a.txt?head", nil)); resp.StatusCode != 200 || resp.ContentLength != 1 {
		t.Errorf("HEAD: status %d, length %d", resp.StatusCode, resp.ContentLength)
	}
	cdn.get("/dir/video.mp4?again")
	if resp := cdn.get("/dir/video.mp4?again"); !strings.Contains(resp.cacheStatus(), "hit") {
		t.Errorf("again: Cache-Status = %q", resp.cacheStatus())
	}
	refused := func(want int, lines ...string) {
		t.Helper()
		for _, line := range lines {
			method, target, _ := strings.Cut(line, " ")
			if resp := cdn.do(cdn.request(method, byDNS, target, nil)); resp.StatusCode != want || strings.Contains(resp.body, "cdn-key") {
				t.Errorf("%s: status %d, body %.200q", line, resp.StatusCode, resp.body)
			}
		}
	}
	refused(403, "GET /", "GET /?list-type=2", "GET /dir/", "DELETE /a.txt", "PUT /a.txt")
	refused(400, "GET /../secret.txt", "GET /%2e%2e%2fsecret.txt")

	cdn.reconfigure(append(bucket("/media/public", "cdn-secret"), withSite(`ignore_query: ["*"]`))...)
	if resp := cdn.get("/a.txt?v=3"); !strings.Contains(resp.cacheStatus(), "hit") {
		t.Errorf("with the query ignored: Cache-Status = %q", resp.cacheStatus())
	}
	cdn.reconfigure(bucket("", "cdn-secret")...)
	refused(403, "GET /", "GET /media")
	cdn.reconfigure(bucket("/media/public", "wrong")...)
	if resp := cdn.get("/a.txt?cold"); resp.StatusCode != 502 || !strings.Contains(cdn.member(cdn.owner("/a.txt?cold")).Log(), "SignatureDoesNotMatch") {
		t.Errorf("wrong secret: status %d, or no cause in the log", resp.StatusCode)
	}
}
