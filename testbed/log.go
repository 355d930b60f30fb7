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

	mu   sync.Mutex
	text []byte
}

func (l *logTail) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.text = append(l.text, p...); len(l.text) > 2*logLimit {
		l.text = append(l.text[:0], l.text[len(l.text)-logLimit:]...)
	}
	if l.echo != nil {
		return l.echo.Write(p)
	}
	return len(p), nil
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
