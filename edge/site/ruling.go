package site

import "net/http"

// Ruling is what becomes of a client's request. For any but Admitted, the
// edge answers it without the store or the origin.
type Ruling uint8

const (
	Admitted Ruling = iota
	Probe
	UnknownHost
	ServerOptions // OPTIONS *
	NotAPath
	Purge
	PurgeOff
	PurgeForbidden
	Loop
	OutsideBase
	TwoOrigins
	Challenge // for an ACME token of ours
	Redirect  // by redirect_hosts or https_redirect
	Preflight
	ForeignOrigin // a preflight that cors refuses, as are the next two
	ForeignMethod
	ForeignHeader
	Moved     // by redirects
	ToOwner   // by a rule, and nothing has been charged; see [Site.AdmitInPlace]
	Pending   // a guard has to wait; see [Set.Admitted]
	Uncounted // a limit has to wait, and nothing has been charged

	// The rest are the guards' refusals.

	GuardFailed
	Denied
	NotAllowed
	Limited
	ForeignReferer
	LinkMissing
	LinkInvalid
	LinkExpired
	LinkMethod
	NoPassword
	WrongPassword
	PasswordsBusy
	AuthRefused
	AuthFailed
	AuthAmbiguous

	rulings
)

// Answer is how a ruling is put to the client, and to "locate --explain".
type Answer struct {
	Status int
	Detail string // for Cache-Status
	Text   string // the body of a refusal
	Advice string // for the operator, where Text is not enough
}

var answers = [rulings]Answer{
	Probe:          {http.StatusNoContent, "local", "", "this name is kept for the front ends' health probes"},
	UnknownHost:    {http.StatusMisdirectedRequest, "unknown-host", "no site has this host name", ""},
	ServerOptions:  {http.StatusOK, "local", "", "the edge answers OPTIONS * itself"},
	NotAPath:       {http.StatusBadRequest, "bad-target", "the target must be a path", ""},
	Purge:          {http.StatusOK, "purge", "", "the edge answers PURGE itself"},
	PurgeOff:       {http.StatusMethodNotAllowed, "purge", "PURGE is off; give the site a purge setting to turn it on", ""},
	PurgeForbidden: {http.StatusForbidden, "purge", "this caller may not purge", ""},
	Loop:           {http.StatusLoopDetected, "loop", "the origin's address leads back to this CDN", ""},
	OutsideBase: {http.StatusBadRequest, "bad-target", "the path climbs out of the site",
		"the path climbs out of the origin's base path, and is refused"},
	TwoOrigins: {http.StatusBadRequest, "bad-target", "the path can be read in two ways",
		"the path has a .. segment, or another origin in origins_by_path once it is decoded and cleaned, so it is refused"},
	Challenge: {http.StatusOK, "local", "", "the edge answers its own ACME tokens"},
	Redirect: {http.StatusMovedPermanently, "redirect", "",
		"the edge redirects this URL by redirect_hosts or https_redirect; ask about where it leads"},
	Preflight:     {http.StatusNoContent, "preflight", "", "the edge answers preflights itself, by the site's cors"},
	ForeignOrigin: {http.StatusForbidden, "preflight", "the site's cors does not list this origin", ""},
	ForeignMethod: {http.StatusForbidden, "preflight", "the site's cors does not list this method", ""},
	ForeignHeader: {http.StatusForbidden, "preflight", "the site's cors does not list all of these headers", ""},
	Moved:         {http.StatusMovedPermanently, "redirect", "", "the edge redirects this URL by the site's redirects; ask about where it leads"},
	ToOwner:       {http.StatusTemporaryRedirect, "to-owner", "", "a rule's to_owner redirects this URL to its hashed name"},

	GuardFailed: {http.StatusForbidden, "guard-error", "the edge could not check this request", ""},
	Denied:      {http.StatusForbidden, "denied", "the site does not allow this request", "an entry of the site's access list denies it"},
	Limited:     {http.StatusTooManyRequests, "rate-limit", "too many requests from this address", ""},
	NotAllowed: {http.StatusForbidden, "not-allowed", "the site does not allow this address",
		"the client is in none of the networks and countries of an allow in the site's access list"},
	ForeignReferer: {http.StatusForbidden, "referer", "the site does not allow links from this page",
		"the request's Referer, or its lack of one, is not among the referers in the site's access list"},
	LinkMissing: {http.StatusForbidden, "link-missing", "this needs a signed link", "the site's access list asks for a signed link; make one with ringcdn url --sign"},
	LinkInvalid: {http.StatusForbidden, "link-invalid", "the link is not valid for this URL",
		"the link was altered, leads outside its prefix, or was signed for another site or name, or with a key that signed does not list"},
	LinkExpired: {http.StatusForbidden, "link-expired", "the link has expired", "the link is genuine, but its time is over by this edge's clock"},
	LinkMethod: {http.StatusForbidden, "link-method", "the link is not for this method",
		"a link is for reading; to let it write, add an access entry with signed that lists the method"},

	NoPassword: {http.StatusUnauthorized, "no-password", "this page needs a name and a password",
		"a password_file guards it; send Authorization: Basic to see what follows"},
	WrongPassword: {http.StatusUnauthorized, "wrong-password", "the name or the password is wrong", ""},
	PasswordsBusy: {http.StatusTooManyRequests, "passwords-busy", "too many passwords are waiting to be checked", ""},
	AuthRefused:   {http.StatusForbidden, "auth-refused", "the site's auth server refuses this request", ""},
	AuthFailed: {http.StatusForbidden, "auth-error", "the site's auth server gave no valid answer",
		"the auth_url gave no valid answer; the edge's log has the cause"},
	AuthAmbiguous: {http.StatusForbidden, "auth-ambiguous", "the path or the method can be read in two ways",
		"the path has a .. segment, or the request overrides its method unclearly, so the auth_url could be asked about something other than the origin serves"},
}

// IsRefusal reports whether r is a guard's refusal.
func (r Ruling) IsRefusal() bool { return r >= GuardFailed }

// Refusals lists the guards' refusals.
func Refusals() (all []Ruling) {
	for r := GuardFailed; r < rulings; r++ {
		all = append(all, r)
	}
	return all
}

// Answer returns the answer for any ruling but Admitted, Pending and Uncounted.
func (r Ruling) Answer() Answer { return answers[r] }
