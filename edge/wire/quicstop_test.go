package wire

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/testkit"
)

func TestShutdownWaitsForAPausedHTTP3Reader(t *testing.T) {
	t.Parallel()
	for _, size := range []int{10 << 10, 400 << 10} { // both fit the client's window, so the handler ends at once
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			t.Parallel()
			data := pattern(size)
			c := start(t, Limits{}, func(_ context.Context, _ *message.Request, resp *message.Response) {
				reply(resp, string(data))
			})
			resp := c.client(overHTTP3).get("/")
			done := make(chan error, 1)
			go func() { done <- c.Shutdown(t.Context()) }()
			time.Sleep(2*lingerTime + shutdownGrace) // the pause
			wantBody(t, resp, data)
			testkit.Must(t, testkit.Receive(t, done, "Shutdown to return"))
		})
	}
}
