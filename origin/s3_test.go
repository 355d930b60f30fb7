package origin

import (
	"errors"
	"net/http"
	"strings"
	"testing"
)

func TestS3SignsOnlyObjects(t *testing.T) {
	seen := make(chan *http.Request, 1)
	bucket := startOrigin(t, func(w http.ResponseWriter, r *http.Request) {
		seen <- r
		switch r.URL.Path {
		case "/listing":
			send(w, "<ListBucketResult/>")
		case "/denied":
			http.Error(w, "<Error><Code>AccessDenied</Code><Token>token</Token></Error>", http.StatusForbidden)
		default:
			w.Header().Set("Etag", `"1"`)
		}
	})
	c := newClient(t, Config{S3: &S3{Region: "r", AccessKeyID: "id", SecretAccessKey: "secret", SessionToken: "token"}}, bucket)

	mustFetch(t, c, request("GET", "/a+b%20c/%7e!?acl", "Range: bytes=0-1", "X-Amz-Request-Payer: requester", "Authorization: x", "Cookie: x"))
	r := <-seen
	if r.RequestURI != "/a%2Bb%20c/~%21" || r.Header.Get("Range") == "" || r.Header.Get("X-Amz-Security-Token") != "token" ||
		len(r.Header["Authorization"]) != 1 || !strings.HasPrefix(r.Header.Get("Authorization"), "AWS4-HMAC-SHA256 Credential=id/") ||
		r.Header.Get("X-Amz-Request-Payer")+r.Header.Get("Cookie") != "" {
		t.Errorf("the bucket got %s %v", r.RequestURI, r.Header)
	}
	if resp, body := mustFetch(t, c, request("GET", "/denied")); resp.Status != 403 || body != "AccessDenied\n" {
		t.Errorf("error: %d %q", resp.Status, body)
	}
	<-seen
	if _, _, err := fetch(t, c, request("GET", "/listing")); !errors.Is(err, ErrRefused) {
		t.Errorf("listing: error = %v", err)
	}
	<-seen
	for _, line := range []string{"PUT /a", "DELETE /a", "POST /a", "OPTIONS *", "GET /", "GET /?list-type=2", "GET /dir/", "GET /a/..", "GET /%2e", "GET //a", "GET /100%"} {
		method, target, _ := strings.Cut(line, " ")
		if _, _, err := fetch(t, c, request(method, target)); !errors.Is(err, ErrRefused) || len(seen) > 0 {
			t.Fatalf("%s: error = %v", line, err)
		}
	}
}

func TestParseS3(t *testing.T) {
	want := S3{Region: "r", AccessKeyID: "id", SecretAccessKey: "se=cret"}
	for _, text := range []string{
		"AWS_ACCESS_KEY_ID=id\nAWS_SECRET_ACCESS_KEY=se=cret",
		"\ufeffexport AWS_ACCESS_KEY_ID='id'\r\n# AWS_SESSION_TOKEN=old\r\nexport AWS_SECRET_ACCESS_KEY=\"se=cret\"\r\n",
		"[default]\naws_access_key_id = id\naws_secret_access_key = se=cret\n",
	} {
		if got, err := ParseS3("r", []byte(text)); err != nil || *got != want {
			t.Errorf("%q: %+v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "hunter2", "AWS_SECRET_ACCESS_KEY=hunter2", "AWS_ACCESS_KEY_ID=a\nAWS_SECRET_ACCESS_KEY=hunter2\nAWS_ACCESS_KEY_ID=b"} {
		if _, err := ParseS3("r", []byte(text)); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: error = %v", text, err)
		}
	}
}
