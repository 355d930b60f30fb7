// Package signedlink reads, makes and verifies the token of a signed link:
//
//	/~EXPIRES.N.MAC/paid/film/index.m3u8
//
// The token stands first in the path, so that relative links inherit it. The
// format is frozen, since applications sign links with code of their own.
package signedlink

import (
	"encoding/base64"
	"strconv"
	"strings"
	"time"

	"github.com/ringcdn/ringcdn/internal/message"
)

const (
	macSize     = len(Token{}.MAC)
	macTextSize = 22
)

// macEncoding is strict, so that a MAC has one spelling.
var macEncoding = base64.RawURLEncoding.Strict()

// Token is what a link carries. It borrows nothing from the text that it was
// read from. The zero Token stands for a target that has none.
type Token message.LinkToken

// damaged is a token that no key verifies.
var damaged = Token{Found: true}

// maxSeconds is in the year 33658. As milliseconds, it is in 2001.
const maxSeconds = 999_999_999_999

// Expired reports whether the token's time is over. A number that is too large for
// seconds is in milliseconds or microseconds, which many languages' clocks give.
func (t *Token) Expired(now time.Time) bool {
	seconds := t.Expires
	for seconds > maxSeconds {
		seconds /= 1000
	}
	return now.Unix() >= seconds
}

// String returns a well-formed token as it stands in a path, from its slash on.
func (t *Token) String() string {
	return "/~" + strconv.FormatInt(t.Expires, 10) + "." + strconv.Itoa(t.Length) + "." + macEncoding.EncodeToString(t.MAC[:])
}

// Cut takes the token off the front of a target.
//
// A first segment that only begins as a token does is taken off too, as a token
// that no key verifies: a link that lost a letter is still nearly a secret.
func Cut(target string) (t Token, rest string) {
	for {
		next, after := cutOne(target)
		if !next.Found {
			return t, target
		}
		if t.Found {
			next = damaged // a link has only one
		}
		t, target = next, after
	}
}

func cutOne(target string) (t Token, rest string) {
	segment := strings.TrimLeft(target, "/")
	slashes := len(target) - len(segment)
	expires, length, text, found := cutNumbers(segment)
	if slashes == 0 || !found {
		return Token{}, target
	}
	switch end := strings.IndexAny(text, "/?#"); {
	case end < 0:
		return damaged, "/"
	case text[end] != '/':
		return damaged, "/" + text[end:]
	case slashes > 1: // the link was joined to a base URL that ends in a slash
		return damaged, text[end:]
	default:
		return parse(expires, length, text[:end]), text[end:]
	}
}

// cutNumbers cuts "~EXPIRES.N." off the front of a text. Some mail programs and
// URL libraries escape the tilde.
func cutNumbers(text string) (expires, length, rest string, found bool) {
	if rest, found = strings.CutPrefix(text, "~"); !found {
		if !strings.HasPrefix(text, "%7E") && !strings.HasPrefix(text, "%7e") {
			return "", "", text, false
		}
		rest = text[len("%7E"):]
	}
	expires, rest, hasExpires := cutDigits(rest)
	length, rest, hasLength := cutDigits(rest)
	return expires, length, rest, hasExpires && hasLength
}

// cutDigits cuts one digit or more, and the dot after them.
func cutDigits(text string) (digits, rest string, found bool) {
	end := 0
	for end < len(text) && '0' <= text[end] && text[end] <= '9' {
		end++
	}
	rest, found = strings.CutPrefix(text[end:], ".")
	return text[:end], rest, found && end > 0
}

func parse(expires, length, mac string) Token {
	const maxExpiresDigits, maxLengthDigits = 18, 9 // so that neither overflows
	if !isNumber(expires, maxExpiresDigits) || !isNumber(length, maxLengthDigits) || len(mac) != macTextSize {
		return damaged
	}
	t := Token{Found: true, WellFormed: true}
	t.Expires, _ = strconv.ParseInt(expires, 10, 64) // checked above
	t.Length, _ = strconv.Atoi(length)
	if n, err := macEncoding.Decode(t.MAC[:], []byte(mac)); err != nil || n != macSize {
		return damaged
	}
	return t
}

// isNumber refuses a leading zero, so that a number has one spelling.
func isNumber(digits string, most int) bool {
	return len(digits) <= most && (digits[0] != '0' || digits == "0")
}
