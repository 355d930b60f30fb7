package origin

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/ringcdn/ringcdn/internal/message"
)

const (
	// maxHeadSize bounds a response's head, and its trailer.
	maxHeadSize = 64 << 10
	// maxInterim is how many 1xx responses may precede the final one.
	maxInterim = 32
)

var errHeadSize = fmt.Errorf("response head is over %d KiB", maxHeadSize>>10)

// head is a response's status and fields, and how its body is framed.
type head struct {
	status      int
	fields      message.Lines // end-to-end only
	cacheStatus string
	length      int64 // -1 if not given
	chunked     bool
	keepAlive   bool
	eventStream bool
}

// readFinalHead reads on past interim responses, other than a 101, and gives them to interim.
func readFinalHead(in *bufio.Reader, scratch *[]byte, interim func(*message.Response)) (head, error) {
	for range maxInterim {
		h, err := readHead(in, scratch)
		if err != nil || h.status >= http.StatusOK || h.status == http.StatusSwitchingProtocols {
			return h, err
		}
		if message.IsInterim(h.status) {
			// A cookie there sets nothing (RFC 8297 §2), and would get round the rules on cookies.
			interim(&message.Response{Status: h.status, Fields: h.fields.Without(func(name string) bool { return name == "Set-Cookie" })})
		}
	}
	return head{}, fmt.Errorf("no final response after %d interim responses", maxInterim)
}

// readHead parses by RFC 9112 §4 and §5. net/textproto would lose the fields'
// order, and make a map only for it to be serialised again.
func readHead(in *bufio.Reader, scratch *[]byte) (head, error) {
	line, err := appendLine((*scratch)[:0], in)
	if err != nil {
		return head{}, err
	}
	status, http10, ok := parseStatusLine(message.Borrow(line))
	if !ok {
		return head{}, fmt.Errorf("not an HTTP/1 response: %.40q", line)
	}
	if *scratch, err = readFields(line[:0], in); err != nil {
		return head{}, err
	}
	h := head{status: status, length: -1}
	return h, h.interpret(message.Lines(message.Borrow(*scratch)), http10)
}

func parseStatusLine(line string) (status int, http10, ok bool) {
	version, rest, _ := strings.Cut(line, " ")
	code, _, _ := strings.Cut(message.Trim(rest), " ")
	status, err := strconv.Atoi(code)
	http10 = version == "HTTP/1.0"
	return status, http10, err == nil && len(code) == 3 && status >= 100 && (http10 || version == "HTTP/1.1")
}

// appendLine appends the next line without its ending.
func appendLine(dst []byte, in *bufio.Reader) ([]byte, error) {
	for start := len(dst); ; {
		part, err := in.ReadSlice('\n')
		switch dst = append(dst, part...); {
		case len(dst) > maxHeadSize:
			return nil, errHeadSize
		case err == nil:
			line := bytes.TrimSuffix(dst[start:len(dst)-1], []byte("\r"))
			return dst[:start+len(line)], nil
		case err == io.EOF:
			return nil, io.ErrUnexpectedEOF
		case err != bufio.ErrBufferFull:
			return nil, err
		}
	}
}

// readFields appends the lines up to an empty one, in the form of message.Lines.
func readFields(block []byte, in *bufio.Reader) ([]byte, error) {
	for {
		start := len(block)
		var err error
		if block, err = appendLine(block, in); err != nil || len(block) == start {
			return block, err
		}
		for folded(in) { // RFC 9112 §5.2
			block = append(bytes.TrimRight(block, " \t"), ' ')
			end := len(block)
			if block, err = appendLine(block, in); err != nil {
				return nil, err
			}
			block = append(block[:end], bytes.TrimLeft(block[end:], " \t")...)
		}
		if block, err = normalise(block, start); err != nil {
			return nil, err
		}
	}
}

func folded(in *bufio.Reader) bool {
	next, _ := in.Peek(1) // the next read meets an error again
	return len(next) == 1 && (next[0] == ' ' || next[0] == '\t')
}

// normalise rewrites the line at block[start:] as a line of message.Lines.
func normalise(block []byte, start int) ([]byte, error) {
	name, value, found := bytes.Cut(block[start:], []byte(":"))
	name, value = bytes.TrimRight(name, " \t"), bytes.Trim(value, " \t")
	if !found || !httpguts.ValidHeaderFieldName(message.Borrow(name)) {
		return nil, fmt.Errorf("malformed header line %.40q", name)
	}
	if !httpguts.ValidHeaderFieldValue(message.Borrow(value)) {
		return nil, fmt.Errorf("control character in the value of %.40s", name)
	}
	upper := true
	for i, c := range name {
		if letter := c | 0x20; 'a' <= letter && letter <= 'z' {
			name[i] = letter
			if upper {
				name[i] -= 'a' - 'A'
			}
		}
		upper = c == '-'
	}
	// The value may have to move right by one, so it moves before ": " is written.
	at := start + len(name) + len(": ")
	block = append(block, 0)
	block = append(block[:at], value...)
	copy(block[at-len(": "):], ": ")
	return append(block, "\r\n"...), nil
}

// interpret copies the end-to-end fields of all, and works out the framing
// from the others (RFC 9112 §6.3).
func (h *head) interpret(all message.Lines, http10 bool) error {
	var connections, codingLists, lengthLists, statuses message.ListBuilder
	kept := make([]byte, 0, len(all))
	for name, value := range all.All() {
		if name != "Content-Length" && name != "Cache-Status" && !h.endsHere(name, message.Hops{}) {
			kept = message.AppendField(kept, name, value)
		}
		switch name {
		case "Connection":
			connections.Add(value)
		case "Transfer-Encoding":
			codingLists.Add(value)
		case "Content-Length":
			lengthLists.Add(value)
		case "Cache-Status":
			statuses.Add(value)
		case "Content-Type":
			mediaType, _, _ := strings.Cut(value, ";")
			h.eventStream = strings.EqualFold(message.Trim(mediaType), "text/event-stream")
		}
	}
	connection, codings, lengths := connections.String(), codingLists.String(), lengthLists.String()
	h.cacheStatus = strings.Clone(statuses.String())
	h.keepAlive = !message.ListHas(connection, "close") && (!http10 || message.ListHas(connection, "keep-alive"))
	h.fields = message.Lines(message.Borrow(kept))
	if connection != "" && !strings.EqualFold(connection, "keep-alive") { // else it names no field that was kept
		h.dropListed(connection)
	}
	if codings == "" {
		return h.setLength(lengths)
	}
	h.keepAlive = h.keepAlive && lengths == "" && !http10 // the framing is in doubt
	return h.setCodings(codings)
}

// dropListed drops the fields that a Connection field names.
func (h *head) dropListed(connection string) {
	hops := message.NewHops(connection, func() (names []string) {
		for name := range h.fields.All() {
			names = append(names, name)
		}
		return names
	})
	h.fields = h.fields.Without(func(name string) bool { return h.endsHere(name, hops) })
}

func (h *head) endsHere(name string, hops message.Hops) bool {
	tunnels := h.status == http.StatusSwitchingProtocols && (name == "Connection" || name == "Upgrade")
	return !tunnels && hops.Has(name)
}

// beginsStream reports whether what follows h may last for ever.
func (h *head) beginsStream(method string) bool {
	return h.status == http.StatusSwitchingProtocols || h.eventStream && method != http.MethodHead && !message.Bodiless(h.status)
}

func (h *head) setLength(lengths string) error {
	for member := range message.List(lengths) {
		length, err := strconv.ParseUint(member, 10, 63)
		if err != nil || h.length >= 0 && h.length != int64(length) {
			return fmt.Errorf("bad Content-Length %.40q", lengths)
		}
		h.length = int64(length)
	}
	return nil
}

// setCodings refuses compression, which was not asked for and would reach
// clients unlabelled. Any other coding but chunked lasts until the close.
func (h *head) setCodings(codings string) error {
	for coding := range message.List(codings) {
		if h.chunked {
			return errors.New("chunked is not the last transfer coding")
		}
		switch strings.ToLower(coding) {
		case "gzip", "x-gzip", "deflate", "compress", "x-compress":
			return fmt.Errorf("unsupported Transfer-Encoding %.40q", codings)
		case "chunked":
			h.chunked = true
		}
	}
	return nil
}
