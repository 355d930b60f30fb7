// Package listing reads the URLs that an HLS playlist, a DASH manifest or a
// sitemap lists.
//
// It does no I/O. Whatever a listing holds, the time and memory that reading it
// takes are bounded by the constants here.
package listing

import (
	"bytes"
	"compress/gzip"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"

	"github.com/ringcdn/ringcdn/internal/urlpath"
)

const (
	// MaxSize is the most that a listing may have once it is uncompressed. It is
	// the limit of the sitemaps protocol.
	MaxSize = 50 << 20

	// SniffSize is how much of a body's start [Sniff] needs.
	SniffSize = 16 << 10

	// These bound what one listing names: URLs, repeats included, the length of one, and that of all.
	maxLinks    = 500_000
	maxLinkSize = 8 << 10
	maxLinkText = 64 << 20

	// maxLayers allows for a .gz file that was sent with Content-Encoding, and packed again by an edge.
	maxLayers = 3
)

// ErrUnknown means that a body is of no format that this package reads.
var ErrUnknown = errors.New("it is no HLS playlist, DASH manifest or sitemap")

var errTooMany = fmt.Errorf("it lists over %d URLs or %d MiB of them; split it", maxLinks, maxLinkText>>20)

// Link is an HTTP or HTTPS URL that a listing names.
type Link struct {
	URL     string // absolute, with no fragment
	Listing bool   // it is said to be a listing too
}

// format reads one kind of listing.
type format func(base *url.URL, body []byte, into *links) error

// Sniff reports whether a body that starts so is a listing, plain or in gzip.
func Sniff(start []byte) bool {
	start, _ = unpack(start, SniffSize) // the start of a gzip stream ends too soon
	return formatOf(start) != nil
}

// Read returns what the listing at a URL names, in order and each once. With an
// error, it also returns what it had found until then.
func Read(at string, body []byte) ([]Link, error) {
	base, err := parseURL(at)
	if err != nil {
		return nil, err
	}
	if body, err = unpack(body, MaxSize); err != nil {
		return nil, err
	}
	read := formatOf(body)
	if read == nil {
		return nil, ErrUnknown
	}
	found := links{seen: map[string]bool{}}
	err = read(base, bytes.TrimPrefix(body, byteOrderMark), &found)
	return found.list, errors.Join(err, found.skipped)
}

// Resolve returns the URL that a reference in the response for base leads to.
func Resolve(base, reference string) (string, error) {
	from, err := parseURL(base)
	if err == nil {
		from, err = resolve(from, reference)
	}
	if err != nil {
		return "", err
	}
	return from.String(), nil
}

var byteOrderMark = []byte("\ufeff")

// unpack returns as much as it could, also with an error.
func unpack(body []byte, most int) (_ []byte, err error) {
	for layer := 0; layer < maxLayers && bytes.HasPrefix(body, []byte{0x1f, 0x8b}); layer++ {
		var r *gzip.Reader
		if r, err = gzip.NewReader(bytes.NewReader(body)); err != nil {
			break
		}
		body, err = io.ReadAll(io.LimitReader(r, int64(most)+1))
	}
	if len(body) > most {
		return body[:most], fmt.Errorf("it is over %d MiB long; split it", most>>20)
	}
	return body, err
}

func formatOf(body []byte) format {
	body = bytes.TrimLeft(bytes.TrimPrefix(body[:min(len(body), SniffSize)], byteOrderMark), " \t\r\n")
	if bytes.HasPrefix(body, []byte("#EXTM3U")) {
		return readHLS
	}
	for tokens := newDecoder(body); bytes.HasPrefix(body, []byte("<")); {
		token, err := tokens.RawToken()
		if root, ok := token.(xml.StartElement); ok || err != nil {
			return map[string]format{"MPD": readDASH, "urlset": readSitemap, "sitemapindex": readSitemap}[root.Name.Local]
		}
	}
	return nil
}

// newDecoder reads any declared encoding as UTF-8: those in use all agree on ASCII, and so on URLs.
func newDecoder(body []byte) *xml.Decoder {
	d := xml.NewDecoder(bytes.NewReader(body))
	d.CharsetReader = func(_ string, r io.Reader) (io.Reader, error) { return r, nil }
	return d
}

// links collects a listing's URLs.
type links struct {
	list        []Link
	seen        map[string]bool
	count, text int
	skipped     error // about the first that is no URL
}

// add fails only if there are too many.
func (l *links) add(base *url.URL, reference string, isListing bool) error {
	u, err := resolve(base, reference)
	if l.count, l.text = l.count+1, l.text+len(reference); l.count > maxLinks || l.text > maxLinkText {
		return errTooMany
	}
	switch {
	case err != nil && l.skipped == nil:
		l.skipped = err
	case err != nil:
	case u.Scheme != "http" && u.Scheme != "https": // such as a key's skd: or data:
	default:
		text := u.String()
		l.text += len(text)
		if !l.seen[text] {
			l.seen[text], l.list = true, append(l.list, Link{text, isListing})
		}
	}
	return nil
}

func resolve(base *url.URL, reference string) (*url.URL, error) {
	if strings.HasPrefix(reference, "data:") {
		return &url.URL{Scheme: "data"}, nil // of any length
	}
	ref, err := parseURL(reference)
	if err != nil {
		return nil, err
	}
	u := base.ResolveReference(ref)
	if len(u.Host)+len(u.Path)+len(u.RawQuery) > maxLinkSize {
		return nil, errTooLong(reference)
	}
	return u, nil
}

// parseURL escapes what no client sends as it is. Otherwise net/url would respell all of the path.
func parseURL(text string) (*url.URL, error) {
	if len(text) > maxLinkSize {
		return nil, errTooLong(text)
	}
	text, _, _ = strings.Cut(strings.TrimSpace(text), "#")
	u, err := url.Parse(urlpath.Escape(text, ""))
	if err != nil {
		return nil, fmt.Errorf("%.80q is not a URL", text)
	}
	return u, nil
}

func errTooLong(text string) error {
	return fmt.Errorf("the URL %.80q is over %d KiB long", text, maxLinkSize>>10)
}
