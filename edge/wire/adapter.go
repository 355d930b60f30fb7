package wire

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/ringcdn/ringcdn/internal/message"
)

// adapter puts the handler behind net/http's interface, for HTTP/3 and for
// the HTTP/1 requests that the lane leaves.
type adapter struct {
	server *Server
	shared message.Request // the scheme and the client
	conn   *conn           // nil in HTTP/3

	hijacked bool     // a tunnel has taken conn from net/http
	upgrade  *upgrade // that tunnel, unless taking conn failed
}

func (a *adapter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if a.conn != nil && a.conn.phase() == expired || !a.exchange(w, r) {
		panic(http.ErrAbortHandler) // the one way to end a response as cut
	}
}

// exchange answers r, and reports whether the response is whole.
func (a *adapter) exchange(w http.ResponseWriter, r *http.Request) (whole bool) {
	defer func() {
		if cause := recover(); cause != nil {
			a.server.warnPanic(cause)
		}
	}()
	control := http.NewResponseController(w)
	out := &bodyWriter{w: w, control: control}
	if a.conn == nil {
		out.stall = a.server.limits.Stall // over TCP the patrol sees to this
	}
	req := translate(r, a.shared)
	if req.Header.TooMany() {
		return a.refuseHead(r, out, http.StatusRequestHeaderFieldsTooLarge, tooManyFields)
	}
	// The libraries check escapes, but pass a space over HTTP/3, and "a:b" over HTTP/1.
	namesHost := r.Method == http.MethodConnect && !isExtendedConnect(r)
	if !namesHost && !message.ValidTarget(req.Method, req.Target) {
		return a.refuseHead(r, out, http.StatusBadRequest, "The request's target is malformed.\n")
	}
	if !httpguts.ValidHostHeader(req.Host) { // net/http does not check one from a whole URL
		return a.refuseHead(r, out, http.StatusBadRequest, "The request's host is malformed.\n")
	}
	if isExtendedConnect(r) {
		return a.webSocket(r, out)
	}
	var body *upload
	if req.Length != 0 {
		_ = control.EnableFullDuplex() // HTTP/3 has no other mode
		body = newUpload(r.Body, r.ContentLength, control, a.server.limits.Stall)
		body.expects = r.Header.Get("Expect") != ""
		defer body.stop()
		req.Body = body
	}

	var resp message.Response
	defer resp.Discard()
	a.askWithInterims(r, out, req, body, &resp)
	if resp.Status < http.StatusOK {
		body.stop() // a tunnel must be the only reader
		return resp.Tunnel != nil && a.conn != nil && a.hijack(control, &resp)
	}

	if a.conn != nil {
		a.conn.limitQueue(&resp, false)
	}
	keep := a.conn != nil && !a.server.isClosing() && body.nearlyRead()
	if a.conn != nil && !keep {
		w.Header().Set("Connection", "close")
	}
	if !a.respond(r, out, &resp) {
		return false
	}
	// What is left of an upload must never be taken for the next request.
	return !keep || body.finished() || control.Flush() == nil && body.discardRest()
}

// refuseHead answers a request whose head is malformed or over a limit.
func (a *adapter) refuseHead(r *http.Request, out *bodyWriter, status int, text string) (whole bool) {
	if a.conn != nil {
		out.w.Header().Set("Connection", "close")
		interruptRead(out.control) // or net/http would wait for the body
	}
	var resp message.Response
	refuse(&resp, status, text)
	return a.respond(r, out, &resp)
}

// ask has the handler answer req. interims may be nil.
func (a *adapter) ask(ctx context.Context, req *message.Request, resp *message.Response, interims message.InterimSink) {
	var h message.Handler = a.server.handler
	if a.conn != nil {
		h = a.conn.port.handler
	}
	switch {
	case h.Hit(req, resp):
	case interims == nil:
		h.Serve(ctx, req, resp)
	default:
		message.ServeWithInterims(ctx, h, req, resp, interims)
	}
}

func (a *adapter) respond(r *http.Request, out *bodyWriter, resp *message.Response) (whole bool) {
	a.setHeader(out.w.Header(), resp)
	out.w.WriteHeader(resp.Status)
	out.length.stated = resp.Length
	switch {
	case !hasBody(r.Method, resp):
		return out.send(nil) == nil // before the library states a length of 0
	case resp.Body == nil && resp.Length == int64(len(resp.Data)) && resp.Length <= maxTimedWrite:
		return out.write(resp.Data) == nil // the library flushes it with the stream's end
	case a.conn == nil || resp.Length >= 0 || r.ProtoAtLeast(1, 1):
		return out.copy(r.Context(), resp)
	}
	// Only closing ends this body, so until it is whole, closing must reset.
	a.conn.socket.ResetOnClose(true)
	defer func() {
		if whole {
			a.conn.socket.ResetOnClose(false)
		} else {
			a.conn.abort()
		}
	}()
	return out.copy(r.Context(), resp)
}

func (a *adapter) setHeader(header http.Header, resp *message.Response) {
	header["Content-Type"], header["Date"] = nil, nil // or the library invents them
	for name, value := range resp.All() {
		header[name] = append(header[name], value)
	}
	if resp.Length >= 0 && !message.Bodiless(resp.Status) {
		header.Set("Content-Length", strconv.FormatInt(resp.Length, 10))
	}
}

// bodyWriter sends each write at once.
type bodyWriter struct {
	w       http.ResponseWriter
	control *http.ResponseController
	length  meter
	stall   time.Duration // if not zero, the time allowed for each piece
}

func (b *bodyWriter) copy(ctx context.Context, resp *message.Response) (whole bool) {
	// The body may be long in coming, and the head must not wait for it.
	if len(resp.Data) == 0 && b.send(nil) != nil {
		return false
	}
	return resp.Copy(ctx, b) == nil && b.length.end() == nil
}

func (b *bodyWriter) Write(p []byte) (int, error) {
	if err := b.length.add(len(p)); err != nil {
		return 0, err
	}
	for sent := 0; sent < len(p); {
		piece := p[sent:]
		if b.stall > 0 {
			piece = piece[:min(len(piece), maxTimedWrite)]
		}
		if err := b.send(piece); err != nil {
			return sent, err
		}
		sent += len(piece)
	}
	return len(p), nil
}

// maxTimedWrite is small enough that a deadline on it measures progress.
const maxTimedWrite = 32 << 10

func (b *bodyWriter) send(piece []byte) error {
	if err := b.write(piece); err != nil {
		return err
	}
	if err := b.control.Flush(); err != nil || b.stall == 0 {
		return err
	}
	return b.control.SetWriteDeadline(time.Time{}) // the wait for the next piece is not the client's fault
}

func (b *bodyWriter) write(piece []byte) error {
	if b.stall > 0 {
		if err := b.control.SetWriteDeadline(time.Now().Add(b.stall)); err != nil {
			return err
		}
	}
	if len(piece) == 0 {
		return nil // to a bodiless response, even this write is an error
	}
	_, err := b.w.Write(piece)
	return err
}
