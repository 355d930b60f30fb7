package wire

import (
	"context"
	"io"
	"net/http"

	"github.com/ringcdn/ringcdn/origin/message"
)

// tunnel sends a 101, and relays both ways until the far end has finished.
func (a *adapter) tunnel(control *http.ResponseController, resp *message.Response) (ok bool) {
	a.hijacked = true // net/http lets go even if Hijack fails
	client, buffered, err := control.Hijack()
	if err != nil {
		return false
	}
	far := resp.Tunnel
	closeFar := func() { _ = far.Close() } // ends both copies; its error tells nobody anything
	defer context.AfterFunc(a.conn.ctx, closeFar)()

	head := append(append(appendHead(nil, resp), "\r\n"...), resp.Data...)
	if _, err := client.Write(head); err != nil {
		return true
	}
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		_, err := io.Copy(far, buffered.Reader)
		if half, ok := far.(interface{ CloseWrite() error }); err != nil || !ok || half.CloseWrite() != nil {
			closeFar()
			return
		}
		// The far end may have more to say, but the client may be gone.
		a.conn.enter(halfClosed)
	}()
	_, _ = io.Copy(client, far) // whichever side failed, the tunnel is over
	closeFar()
	interruptRead(client)
	<-sent
	return true
}
