package origin

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/ringcdn/ringcdn/internal/message"
)

func TestUnreachableMeansThatNothingWasSent(t *testing.T) {
	plain := startOrigin(t, func(http.ResponseWriter, *http.Request) {})
	redirects := cannedOrigin(t, "HTTP/1.1 302 Found\r\nContent-Length: 0\r\nLocation: "+deadOrigin(t)+"/\r\n\r\n")
	slowDown := cannedOrigin(t, "HTTP/1.1 503 Slow Down\r\nContent-Length: 0\r\n\r\n")
	bucket := Config{S3: &S3{}}
	for name, tc := range map[string]struct {
		client *Client
		want   bool
	}{
		"refused":               {newClient(t, Config{}, deadOrigin(t)), true},
		"all refused":           {newClient(t, Config{}, deadOrigin(t), deadOrigin(t)), true},
		"no handshake":          {newClient(t, Config{}, strings.Replace(plain, "http", "https", 1)), true},
		"bucket refused":        {newClient(t, bucket, deadOrigin(t)+"/b"), true},
		"bucket answered":       {newClient(t, bucket, slowDown+"/b", deadOrigin(t)+"/b"), false},
		"one took the request":  {newClient(t, Config{}, cannedOrigin(t, ""), deadOrigin(t)), false},
		"redirect led to a gap": {newClient(t, Config{FollowRedirects: 1}, redirects), false},
	} {
		err := tc.client.Fetch(t.Context(), request("GET", "/a"), new(message.Response))
		if err == nil || errors.Is(err, ErrUnreachable) != tc.want {
			t.Errorf("%s: error = %v; unreachable should be %t", name, err, tc.want)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := newClient(t, Config{}, plain).Fetch(ctx, request("GET", "/"), new(message.Response)); errors.Is(err, ErrUnreachable) {
		t.Errorf("a caller that left got %v", err)
	}
}

func TestUnreachableLeavesTheBodyWhole(t *testing.T) {
	req := request("POST", "/")
	req.Body, req.Length = io.MultiReader(strings.NewReader("ab"), strings.NewReader("cd")), 4
	err := newClient(t, Config{}, deadOrigin(t)).Fetch(t.Context(), req, new(message.Response))
	if got, _ := io.ReadAll(req.Body); !errors.Is(err, ErrUnreachable) || string(got) != "abcd" {
		t.Errorf("error = %v, and the body is %q", err, got)
	}
}
