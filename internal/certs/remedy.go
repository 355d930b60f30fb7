package certs

import (
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mholt/acmez/v3/acme"
)

var errUnproved = errors.New("the CA could not verify the name")

// caaError is a refusal because of the name's CAA records (RFC 8659).
type caaError struct {
	detail  string
	issuers []string // what the CA is called in such records, if it says
}

func (e *caaError) Error() string {
	return fmt.Sprintf("a CAA record forbids this CA to issue (%.300s)", e.detail)
}

// aboutCAA looks into subproblems too, which is where a certificate with several names has them.
func aboutCAA(p acme.Problem) bool {
	return p.Type == acme.ProblemTypeCAA || slices.ContainsFunc(p.Subproblems, func(sub acme.Subproblem) bool { return aboutCAA(sub.Problem) })
}

// withRootRemedy adds what to do if the certificate of the CA's own URL is not trusted.
func withRootRemedy(err error) error {
	if _, unknown := errors.AsType[x509.UnknownAuthorityError](err); unknown {
		return fmt.Errorf("%w; give a private CA's root in tls.acme.ca_file, or for a public CA install the ca-certificates package", err)
	}
	return err
}

// withRemedy adds what to do about a failed order, if that is known.
func (c Config) withRemedy(subject string, err error) error {
	if caa, ok := errors.AsType[*caaError](err); ok {
		return fmt.Errorf("%w; %s", err, c.caaRemedy(subject, caa.issuers))
	}
	if errors.Is(err, errUnproved) {
		return fmt.Errorf("%w; %s", err, c.proofRemedy(subject))
	}
	return err
}

func (c Config) caaRemedy(subject string, issuers []string) string {
	issuer := "the CA's domain"
	if len(issuers) > 0 {
		issuer = issuers[0]
	}
	name, wild := strings.CutPrefix(subject, "*.")
	remedy := fmt.Sprintf("add CAA 0 issue %.100q", issuer)
	if wild {
		remedy += ", and the same for issuewild,"
	}
	if c.inZone(subject) {
		return remedy + " for " + name + " to dns.records"
	}
	return remedy + " beside the CAA records of " + name + " or of the nearest name above it"
}

func (c Config) proofRemedy(subject string) string {
	if c.inZone(subject) {
		return "check the delegation of " + c.Zone + " with ringcdn check --live"
	}
	if alias, target, needed := ChallengeAlias(subject, c.Zone); needed {
		return fmt.Sprintf("a wildcard is proved only by DNS, so add a CNAME from %s to %s", alias, target)
	}
	return fmt.Sprintf("point %s at the edges, or add a CNAME from %s to %s, and then run ringcdn renew %[1]s", subject, challengePrefix+subject, challengePrefix+c.Zone)
}
