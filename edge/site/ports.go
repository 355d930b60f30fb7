package site

import (
	"strconv"

	"github.com/ringcdn/ringcdn/origin"
)

// Ports are the public ports that URLs name. Zero stands for the scheme's own.
type Ports struct{ HTTP, HTTPS uint16 }

// suffix returns what follows the host name in a URL of the scheme.
func (p Ports) suffix(scheme string) string {
	if scheme == "https" {
		return portSuffix(scheme, strconv.Itoa(int(p.HTTPS)))
	}
	return portSuffix(scheme, strconv.Itoa(int(p.HTTP)))
}

func portSuffix(scheme, port string) string {
	if port == "" || port == "0" || port == origin.DefaultPort(scheme) {
		return ""
	}
	return ":" + port
}
