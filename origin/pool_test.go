package origin

import (
	"io"
	"net/http"
	"net/url"
	"testing"

	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/testkit"
)

func TestNewClientTakesOverTheConnectionsOfTheOld(t *testing.T) {
	address := startOrigin(t, func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.RemoteAddr) })
	var pool Pool
	connect := func(c Config) *Client {
		c.URLs = []*url.URL{testkit.Value(ParseURL(address))}
		return pool.Client(testkit.Value(c.Checked()))
	}
	old := connect(Config{})
	_, first := mustFetch(t, old, request("GET", "/"))

	same, other := connect(Config{Header: message.Header{{Name: "X-New", Value: "1"}}}), connect(Config{Host: "other.test"})
	old.Close()
	if _, got := mustFetch(t, same, request("GET", "/")); got != first {
		t.Errorf("the new client came from %s, not on the connection from %s", got, first)
	}
	if _, got := mustFetch(t, other, request("GET", "/")); got == first {
		t.Error("a client for another host took the connection")
	}
	same.Close()
	other.Close()
	if len(pool.servers)+len(pool.clients) > 0 {
		t.Errorf("the pool still holds %v", pool.servers)
	}
}
