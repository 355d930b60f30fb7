package wire

import (
	"context"
	"log/slog"
	"runtime/debug"
	"strings"
)

// panicMessage is logged for each kind of recovered panic.
const panicMessage = "panic while serving a request"

// warn logs a fault, unless it was logged within the last minute.
func (s *Server) warn(fault string, attrs ...any) { s.faults.Warn(fault, fault, attrs...) }

func (s *Server) warnPanic(cause any) {
	s.warn(panicMessage, "cause", cause, "stack", string(debug.Stack()))
}

// netHTTPLog takes net/http's log, which has no levels. A panic that net/http
// recovered from is a warning, and the rest is for debugging.
type netHTTPLog struct{ server *Server }

func (l netHTTPLog) Write(line []byte) (int, error) {
	if text := strings.TrimSpace(string(line)); strings.HasPrefix(text, "http: panic serving") {
		l.server.warn(panicMessage, "cause", text)
	} else {
		l.server.log.Debug(text)
	}
	return len(line), nil
}

// warningsOnly passes on quic-go's panics and errors, and not its line for
// each request, whose URL may hold a token.
type warningsOnly struct{ slog.Handler }

func (h warningsOnly) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && h.Handler.Enabled(ctx, level)
}
