package testbed

import (
	"io"
	"strings"
	"sync"
)

// logLimit is how much of a member's log is kept, from the end.
const logLimit = 256 << 10

// logTail keeps the end of a member's log, over all of its runs.
type logTail struct {
	echo io.Writer

	mu    sync.Mutex
	text  []byte
	fault []byte // the log from its first fault on, which trimming spares
}

func (l *logTail) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.text = append(l.text, p...)
	l.noteFault(len(p))
	if len(l.text) > 2*logLimit {
		l.text = append(l.text[:0], l.text[len(l.text)-logLimit:]...)
	}
	if l.echo != nil {
		return l.echo.Write(p)
	}
	return len(p), nil
}

// noteFault looks at the bytes that were just added to text.
func (l *logTail) noteFault(added int) {
	const overlap = 64 // a sign may have begun in an earlier write
	start := len(l.text) - added
	if l.fault == nil {
		start = max(0, start-overlap)
		i := FindFault(l.text[start:])
		if i < 0 {
			return
		}
		start += i
	}
	l.fault = append(l.fault, l.text[start:min(len(l.text), start+faultLimit-len(l.fault))]...)
}

func (l *logTail) firstFault() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return string(l.fault)
}

func (l *logTail) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return string(l.text)
}

func (l *logTail) lastLine() string {
	text := strings.TrimSpace(l.String())
	return text[strings.LastIndexByte(text, '\n')+1:]
}
