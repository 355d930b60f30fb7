package testbed_test

import (
	"bufio"
	"crypto/sha1"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/http3"
	"golang.org/x/net/http2"
)

// overHTTP3 returns a view of the CDN with an HTTP/3 client of its own.
func (c *testCDN) overHTTP3() *testCDN {
	transport := &http3.Transport{TLSClientConfig: c.newTransport().TLSClientConfig, DisableCompression: true}
	c.t.Cleanup(func() { _ = transport.Close() })
	return c.over("https", transport)
}

// webSocketEcho completes a WebSocket handshake, says "first", echoes until
// the client's side ends, and says "last".
func webSocketEcho(w http.ResponseWriter, r *http.Request) {
	key := r.Header.Get("Sec-WebSocket-Key")
	if nonce, _ := base64.StdEncoding.DecodeString(key); len(nonce) != 16 || r.Method != http.MethodGet || r.Header.Get("Upgrade") != "websocket" {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	conn, stream, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer func() { _ = conn.Close() }()
	sum := sha1.Sum([]byte(key + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"))
	_, _ = fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"+
		"Sec-WebSocket-Accept: %s\r\nSec-WebSocket-Protocol: %s\r\n\r\nfirst\n",
		base64.StdEncoding.EncodeToString(sum[:]), r.Header.Get("Sec-WebSocket-Protocol"))
	_, _ = io.Copy(conn, stream)
	_, _ = io.WriteString(conn, "last\n")
}

// extendedConnect opens a stream to e1, and returns its answer and its sending side.
func (c *testCDN) extendedConnect(protocol, target string) (*http.Response, io.WriteCloser) {
	c.t.Helper()
	body, sender := io.Pipe()
	c.t.Cleanup(func() { _ = sender.Close() })
	req := c.request(http.MethodConnect, "e1", target, body, "Sec-WebSocket-Version: 13", "Sec-WebSocket-Protocol: chat")
	req.Proto = protocol
	return c.open(req.WithContext(patiently(c.t))), sender
}

func TestOriginGetsABodyOnlyIfTheClientSentOne(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 2, withTLS())
	cdn.origin.handle("*", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		reply(http.StatusOK, "", "Cache-Control: no-store", fmt.Sprintf("Got: %v %s", r.TransferEncoding, body))(w, r)
	})
	overEveryProtocol(t, cdn, func(t *testing.T, cdn *testCDN, target string) {
		for _, method := range []string{"GET", "HEAD", "DELETE", "OPTIONS", "POST", "PUT", "PATCH", "PROPFIND"} {
			if got := cdn.do(cdn.request(method, "e1", target, nil)).Header.Get("Got"); got != "[]" {
				t.Errorf("%s with no body: the origin got %q", method, got)
			}
			unknownLength := io.MultiReader(strings.NewReader("data"))
			if got := cdn.do(cdn.request(method, "e1", target, unknownLength)).Header.Get("Got"); got != "[chunked] data" {
				t.Errorf("%s with a body: the origin got %q", method, got)
			}
		}
	})
}

func TestWebSocketOverHTTP3(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 2, withTLS()).overHTTP3()
	for _, owner := range cdn.edges() {
		target := cdn.targetOwnedBy(owner, "/socket?room=")
		cdn.get(target) // a stored page at the same URL is no answer
		cdn.origin.handle(target, webSocketEcho)
		resp, sender := cdn.extendedConnect("websocket", target)
		if resp.StatusCode != http.StatusOK || resp.Header.Get("Sec-WebSocket-Protocol") != "chat" || resp.Header.Get("Sec-WebSocket-Accept") != "" {
			t.Fatalf("got %d with %v", resp.StatusCode, resp.Header)
		}
		in := bufio.NewReader(resp.Body)
		expectEchoes(t, sender, in)
		must(t, sender.Close())
		if rest, err := io.ReadAll(in); string(rest) != "last\n" || err != nil {
			t.Errorf("after the half-close: %q, %v", rest, err)
		}
	}

	cdn.origin.handle("/forbidden", reply(http.StatusForbidden, "no"))
	cdn.origin.handle("/no-accept", reply(http.StatusSwitchingProtocols, "", "Connection: Upgrade", "Upgrade: websocket"))
	for _, refusal := range []struct {
		protocol, target string
		status           int
	}{
		{"websocket", "/forbidden", http.StatusForbidden},
		{"websocket", "/page", http.StatusBadGateway},
		{"websocket", "/no-accept", http.StatusBadGateway},
		{"webtransport", "/page", http.StatusNotImplemented},
	} {
		if resp, _ := cdn.extendedConnect(refusal.protocol, refusal.target); resp.StatusCode != refusal.status {
			t.Errorf("%s at %s: status %d, want %d", refusal.protocol, refusal.target, resp.StatusCode, refusal.status)
		}
	}
}

// A client that is not offered it opens its WebSockets over HTTP/1.1.
func TestHTTP2DoesNotOfferExtendedConnect(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 1, withTLS())
	_, conn, err := cdn.dialRaw("e1", "h2")
	must(t, err)
	defer func() { _ = conn.Close() }()
	_, err = io.WriteString(conn, http2.ClientPreface)
	must(t, err)
	frame, err := http2.NewFramer(conn, conn).ReadFrame()
	must(t, err)
	if enabled, _ := frame.(*http2.SettingsFrame).Value(http2.SettingEnableConnectProtocol); enabled != 0 {
		t.Error("SETTINGS_ENABLE_CONNECT_PROTOCOL is set")
	}
}

func TestHTTP3ClientIsResetByAnEdgeThatCrashed(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 1, withTLS(), asProcesses("e1")).overHTTP3()
	cdn.getVia("e1", "/a")
	cdn.kill("e1")
	must(t, cdn.member("e1").Start(patiently(t)))

	// A POST, which the client does not repeat on a new connection.
	_, err := cdn.try(cdn.request("POST", "e1", "/a", io.MultiReader(strings.NewReader(randomText("form", 200)))))
	if _, reset := errors.AsType[*quic.StatelessResetError](err); err != nil && !reset {
		t.Errorf("on the old connection: %v, want a stateless reset", err)
	}
	if resp := cdn.getVia("e1", "/a"); resp.body != bodyOf("/a") {
		t.Errorf("afterwards: status %d", resp.StatusCode)
	}
}
