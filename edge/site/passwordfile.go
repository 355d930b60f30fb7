package site

import (
	"slices"

	"github.com/ringcdn/ringcdn/edge/login"
	"github.com/ringcdn/ringcdn/internal/message"
)

// PasswordFile admits those who send a name and password that are in a file.
type PasswordFile struct {
	file      *login.File
	challenge string
}

// NewPasswordFile returns the guard for a file. A browser keeps one password for
// each realm, which must need no escaping.
func NewPasswordFile(file *login.File, realm string) *PasswordFile {
	return &PasswordFile{file, `Basic realm="` + realm + `", charset="UTF-8"`}
}

// Kind implements [Guard].
func (*PasswordFile) Kind() Kind { return Password }

// Check implements [Guard].
func (g *PasswordFile) Check(v Visit) Ruling {
	authorization := v.Request.Admission.Password
	if authorization == "" {
		authorization = v.Request.Header.Join("Authorization")
	}
	verdict := v.Gate.Passwords.Recall(v.Request.Client, g.file, authorization)
	if verdict == login.Unchecked {
		if v.Context == nil {
			return Pending
		}
		verdict = v.Gate.Passwords.Check(v.Context, v.Site.Name, v.Request.Client, g.file, authorization)
	}
	switch verdict {
	case login.Right:
		return Admitted
	case login.Unchecked:
		return refuseAsBusy(v)
	}
	v.Response.Add("Www-Authenticate", g.challenge)
	if verdict == login.Absent {
		return NoPassword
	}
	return WrongPassword
}

func refuseAsBusy(v Visit) Ruling {
	v.Response.Add("Retry-After", "5")
	return PasswordsBusy
}

// withholdStrayPassword takes one of the site's passwords out of a request that no
// password_file guards. Any other Authorization may be for the origin, and stays.
func withholdStrayPassword(v Visit) Ruling {
	authorization := v.Request.Header.Get("Authorization")
	if authorization == "" {
		return Admitted
	}
	verdict := v.Gate.Passwords.RecallStray(v.Site.Name, v.Request.Client, authorization)
	if verdict == login.Unchecked {
		if v.Context == nil {
			return Pending
		}
		// The answer shows whether a password is right, so guesses are limited as on guarded paths.
		v.skipsLimits = false // no other step charges these
		if ruling := v.Site.charge(v, &v.Site.access.passwordLimits); ruling != Admitted {
			return ruling
		}
		verdict = v.Gate.Passwords.CheckStray(v.Context, v.Site.Name, v.Request.Client, authorization)
	}
	if verdict == login.Unchecked {
		return refuseAsBusy(v)
	}
	if verdict == login.Right {
		withholdPassword(v)
	}
	return Admitted
}

// withholdPassword takes the password out of a request that all its guards have
// admitted. The fallback's guards find it in the Admission.
func withholdPassword(v Visit) {
	req := v.Request
	if req.Admission.Password != "" {
		return
	}
	req.Admission.Password = req.Header.Join("Authorization")
	if v.Context != nil {
		req.Header = slices.Clone(req.Header) // the fallback's request shares it with the deep link's
	}
	req.Header = slices.DeleteFunc(req.Header, func(f message.Field) bool { return f.Name == "Authorization" })
}
