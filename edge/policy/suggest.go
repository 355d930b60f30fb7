package policy

import (
	"fmt"
	"path"
	"strings"
)

// SuggestRule returns a line of config that gives a target a lifetime: for all
// files of its type if that is a static one, and else for its path alone.
// personal says whether it must also serve requests with credentials.
func SuggestRule(target string, personal bool) string {
	raw, _, _ := strings.Cut(target, "?")
	if extension := path.Ext(raw); isStatic(extension) {
		return fmt.Sprintf(`- {path: "*%s", strip_cookies: true, ttl: 1h}`, extension)
	}
	paths := fmt.Sprintf("%q", raw)
	if clean := cleanPath(raw); clean != raw {
		paths = fmt.Sprintf("[%q, %q]", raw, clean) // a rule that caches must match both
	}
	if personal {
		return "- {path: " + paths + ", shared: true, ttl: 5m}"
	}
	return "- {path: " + paths + ", ttl: 5m}"
}

func isStatic(extension string) bool {
	switch strings.ToLower(extension) {
	case ".css", ".js", ".mjs", ".wasm", ".map", ".woff", ".woff2", ".ttf", ".otf",
		".png", ".jpg", ".jpeg", ".gif", ".webp", ".avif", ".svg", ".ico":
		return true
	}
	return false
}
