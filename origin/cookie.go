package origin

import (
	"strings"

	"github.com/ringcdn/ringcdn/internal/message"
)

// EditCookie returns a Set-Cookie value in which edit has replaced the value
// of each attribute of the given name. Where edit returns "", the attribute is
// dropped. All else stays as it was written (RFC 6265 §5.2).
func EditCookie(cookie, attribute string, edit func(value string) string) string {
	parts := strings.Split(cookie, ";")
	kept := parts[:1]
	for _, part := range parts[1:] {
		name, value, _ := strings.Cut(part, "=")
		value = message.Trim(value)
		if value == "" || !strings.EqualFold(message.Trim(name), attribute) {
			kept = append(kept, part)
		} else if value = edit(value); value != "" {
			kept = append(kept, name+"="+value)
		}
	}
	return message.Trim(strings.Join(kept, ";"))
}

// siteCookie takes the base path off a cookie's Path.
func (s *server) siteCookie(cookie string) string {
	if s.base == "" {
		return cookie
	}
	return EditCookie(cookie, "Path", func(path string) string {
		if strings.HasPrefix(s.base+"/", strings.TrimSuffix(path, "/")+"/") {
			return "/" // it covers the whole site
		}
		if inside, ok := s.lessBase(path); ok {
			return inside
		}
		return path
	})
}
