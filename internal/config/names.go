package config

import (
	"fmt"
	"net/mail"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/net/idna"
)

const (
	maxDomain = 253

	// maxSiteName leaves room in a DNS label for a slot and "--".
	maxSiteName = 57
)

var (
	domainName  = regexp.MustCompile(`^([a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}$`)
	labelName   = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]*[a-z0-9])?$`)
	regionName  = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{0,62}$`)
	dottedDigit = regexp.MustCompile(`^[0-9.]+$`)
	placeCode   = regexp.MustCompile(`^[A-Za-z]{2}$`)
)

// ParseDomain returns a domain name in lower case and ASCII, with no final dot.
func ParseDomain(text string) (string, error) {
	name := strings.TrimSuffix(strings.TrimSuffix(strings.TrimSpace(text), "/"), ".")
	if ascii, err := idna.Lookup.ToASCII(name); err == nil {
		name = ascii
	}
	name = strings.ToLower(name)
	if !domainName.MatchString(name) || len(name) > maxDomain {
		return "", fmt.Errorf("%q is not a domain name; give one name with no scheme, port or wildcard, as in www.example.com", text)
	}
	return name, nil
}

// CheckSiteName reports why name cannot be part of a hashed name.
func CheckSiteName(name string) error {
	if !labelName.MatchString(name) || len(name) > maxSiteName || strings.Contains(name, "--") {
		return fmt.Errorf(`site name %q: need one DNS label of at most %d letters, digits and hyphens, without "--"; a site's own domain goes in hosts`,
			name, maxSiteName)
	}
	return nil
}

func parseHost(text string) (string, error) {
	if text == "*" {
		return text, nil
	}
	return ParseDomain(text)
}

// parseMember reads an entry of join.
func parseMember(text string) (string, error) {
	if addr, err := parseAddr(text); err == nil {
		return addr.String(), nil
	}
	name, err := ParseDomain(text)
	if err != nil || dottedDigit.MatchString(name) {
		return "", fmt.Errorf("%q: need an IP address or a host name, with no port; write several as [a, b]", text)
	}
	return name, nil
}

func parseAddr(text string) (netip.Addr, error) {
	addr, err := netip.ParseAddr(strings.TrimSpace(text))
	if err != nil || addr.IsUnspecified() || addr.Zone() != "" {
		return addr, fmt.Errorf("%q: need a host's IP address, with no port; write several as [a, b]", text)
	}
	return addr.Unmap(), nil
}

// parseNetwork reads a CIDR block, or an address that stands for itself.
func parseNetwork(text string) (netip.Prefix, error) {
	if addr, err := parseAddr(text); err == nil {
		return addr.Prefix(addr.BitLen())
	}
	network, err := netip.ParsePrefix(strings.TrimSpace(text))
	if err != nil {
		return network, fmt.Errorf("%q: need an address or a network, as in 203.0.113.0/24", text)
	}
	return network.Masked(), nil
}

func parseRegionName(text string) (string, error) {
	if name := strings.ToLower(text); regionName.MatchString(name) {
		return name, nil
	}
	return "", fmt.Errorf("region name %q: need at most 63 letters, digits, dots and hyphens", text)
}

func parseCode(text string) (string, error) {
	if !placeCode.MatchString(text) {
		return "", fmt.Errorf("%q: need a code of two letters, as in DE or EU", text)
	}
	return strings.ToUpper(text), nil
}

func parseEmail(text string) (string, error) {
	address, err := mail.ParseAddress(text)
	if err != nil {
		return "", fmt.Errorf("%q: need one address, as in ops@example.com", text)
	}
	return address.Address, nil
}

func parseDirectory(text string) (string, error) {
	if u, err := url.Parse(text); err != nil || (u.Scheme != "https" && u.Scheme != "http") || u.Host == "" {
		return "", fmt.Errorf("%q: need the https:// URL of the CA's directory", text)
	}
	return text, nil
}

// ParseOrigin reads an origin's URL, which may hold a base path.
func ParseOrigin(text string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	if err == nil && u.User != nil {
		return nil, fmt.Errorf("%q: a URL cannot hold a user name; send Authorization by origin_headers", u.Redacted())
	}
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "" || strings.ContainsAny(u.Host, ",*") {
		return nil, fmt.Errorf("%q: need a URL that starts with http:// or https://, as in https://origin.example.com", text)
	}
	if port, err := strconv.ParseUint(u.Port(), 10, 16); u.Port() != "" && (err != nil || port == 0) {
		return nil, fmt.Errorf("%q: need a port from 1 to 65535", text)
	}
	if u.RawQuery != "" || u.Fragment != "" || strings.Contains(u.Path, "://") {
		return nil, fmt.Errorf("%q: need one URL with at most a base path, and no query; write several as [a, b]", text)
	}
	u.Host = strings.ToLower(u.Host)
	u.Path, u.RawPath = strings.TrimRight(u.Path, "/"), strings.TrimRight(u.RawPath, "/")
	return u, nil
}

func parseOriginHost(text string) (string, error) {
	host := strings.ToLower(strings.TrimSuffix(strings.TrimSuffix(text, "/"), "."))
	if host == "" || !httpguts.ValidHostHeader(host) {
		return "", fmt.Errorf("%q: need a host name with no scheme or path, as in www.example.com", text)
	}
	return host, nil
}
