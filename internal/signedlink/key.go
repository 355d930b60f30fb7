package signedlink

import (
	"crypto/hmac"
	"crypto/sha256"
	"hash"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/ringcdn/ringcdn/internal/urlpath"
	"github.com/ringcdn/ringcdn/ring"
)

// MinKeySize is the fewest bytes that a key may have.
const MinKeySize = 32

// Key signs and verifies links. Goroutines may share one.
//
// A link's scope is its site's name, or "site@host" if it is for that host alone.
type Key struct {
	secret  []byte
	hashers sync.Pool // of *hasher, so that verifying allocates nothing
}

type hasher struct {
	hash.Hash
	buf [256]byte // what is passed to a Hash cannot be on the stack
}

// NewKey returns the key whose bytes are secret's.
func NewKey(secret string) *Key { return &Key{secret: []byte(secret)} }

// Equal reports whether two keys are the same.
func (k *Key) Equal(other *Key) bool { return hmac.Equal(k.secret, other.secret) }

// SignTarget returns the token for exactly one path and query.
func (k *Key) SignTarget(scope, target string, expires time.Time) Token {
	t := Token{Found: true, WellFormed: true, Expires: expires.Unix()}
	t.MAC = k.mac(scope, &t, ring.Spelling(target))
	return t
}

// SignPrefix returns the token for all that starts with a path, which ends in a slash.
func (k *Key) SignPrefix(scope, prefix string, expires time.Time) Token {
	prefix = ring.Spelling(prefix)
	t := Token{Found: true, WellFormed: true, Expires: expires.Unix(), Length: len(prefix)}
	t.MAC = k.mac(scope, &t, prefix)
	return t
}

// Covered returns the text that t's MAC must be of, if t is for a target: all of
// the target in the ring's spelling, or a prefix that no reading of it leaves.
func (t *Token) Covered(target string) (text string, ok bool) {
	// Origins differ on whether a path ends at a #, and no browser sends one.
	if !t.WellFormed || strings.Contains(target, "#") {
		return "", false
	}
	target = ring.Spelling(target)
	if t.Length == 0 {
		return target, true
	}
	path, _, _ := strings.Cut(target, "?")
	if t.Length > len(path) || path[t.Length-1] != '/' {
		return "", false
	}
	var room [256]byte
	_, climbs := urlpath.Clean(room[:], path[t.Length-1:])
	return path[:t.Length], !climbs && !urlpath.StepsUp(path[:t.Length])
}

// Signed reports whether k made t for the text that [Token.Covered] gave. The
// time that it takes tells nothing of the right MAC.
func (k *Key) Signed(scope string, t *Token, covered string) bool {
	want := k.mac(scope, t, covered)
	return hmac.Equal(want[:], t.MAC[:])
}

func (k *Key) mac(scope string, t *Token, covered string) [macSize]byte {
	h, _ := k.hashers.Get().(*hasher)
	if h == nil {
		h = &hasher{Hash: hmac.New(sha256.New, k.secret)}
	}
	defer k.hashers.Put(h)
	h.Reset()
	head := append(append(h.buf[:0], scope...), '\n')
	head = append(strconv.AppendInt(head, t.Expires, 10), '\n')
	head = append(strconv.AppendInt(head, int64(t.Length), 10), '\n')
	h.Write(head)
	for covered != "" {
		n := copy(h.buf[:], covered)
		h.Write(h.buf[:n])
		covered = covered[n:]
	}
	return [macSize]byte(h.Sum(h.buf[:0]))
}
