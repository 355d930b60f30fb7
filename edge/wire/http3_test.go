package wire

import (
	"context"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/testkit"
)

var overHTTP3 = route{name: "h3", proto: "HTTP/3.0", secure: true}

func TestHTTP3UploadMayStartAfterTheAnswer(t *testing.T) {
	t.Parallel()
	c := start(t, Limits{}, func(_ context.Context, req *message.Request, resp *message.Response) {
		if req.Body == nil {
			reply(resp, "no body")
			return
		}
		resp.Status, resp.Length = 200, 4
		resp.Body = bodyFunc(func(context.Context) (message.Chunk, error) {
			data, err := io.ReadAll(req.Body)
			if err == nil && len(data) == 0 {
				err = io.EOF
			}
			return message.Bytes(data), err
		})
	}).client(overHTTP3)
	for method, want := range map[string]string{"POST": "late", "GET": "no body"} {
		body, sender := io.Pipe()
		resp := c.open(c.request(t.Context(), method, "/", body))
		go func() {
			_, _ = io.WriteString(sender, "late")
			_ = sender.Close()
		}()
		wantBody(t, resp, []byte(want))
		testkit.Must(t, body.Close())
	}
}

func TestWebSocketAcceptIsTheExampleOfRFC6455(t *testing.T) {
	if got, want := webSocketAccept("dGhlIHNhbXBsZSBub25jZQ=="), "s3pPLMBiTxaQ9kYGzzhZRbK+xOo="; got != want {
		t.Errorf("accept = %q, want %q", got, want)
	}
}

// silentEnd is a far end that takes a half-close and never answers.
type silentEnd struct{ net.Conn }

func (silentEnd) CloseWrite() error { return nil }

func TestHalfClosedWebSocketOverHTTP3HasATimeLimit(t *testing.T) {
	t.Parallel()
	near, far := net.Pipe()
	defer func() { _ = far.Close() }()
	c := start(t, Limits{Stall: 300 * time.Millisecond}, func(_ context.Context, req *message.Request, resp *message.Response) {
		resp.Status, resp.Tunnel = http.StatusSwitchingProtocols, silentEnd{near}
		resp.Fields = resp.Fields.With("Sec-Websocket-Accept", webSocketAccept(req.Header.Get("Sec-Websocket-Key")))
	}).client(overHTTP3)
	body, sender := io.Pipe()
	req := c.request(t.Context(), "CONNECT", "/", body)
	req.Proto = "websocket"
	resp := c.open(req)
	testkit.Must(t, sender.Close())
	if _, err := io.ReadAll(resp.Body); err == nil || req.Context().Err() != nil {
		t.Errorf("the stream ended with %v, want a reset", err)
	}
}

func TestEachSocketHasItsOwnResetKey(t *testing.T) {
	key := func(secret string, host byte) [32]byte {
		return *resetKey([]byte(secret), &net.UDPAddr{IP: net.IPv4(127, 0, 0, host), Port: 443})
	}
	first := key("a", 1)
	if first != key("a", 1) || first == key("a", 2) || first == key("b", 1) {
		t.Error("the key must follow from the secret and the address")
	}
}
