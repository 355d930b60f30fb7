package origin

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/aws/smithy-go/aws-http-auth/credentials"
	"github.com/aws/smithy-go/aws-http-auth/sigv4"
	v4 "github.com/aws/smithy-go/aws-http-auth/v4"

	"github.com/ringcdn/ringcdn/origin/message"
)

// S3 is what requests to a private bucket are signed with.
type S3 struct {
	Region          string
	AccessKeyID     string
	SecretAccessKey string
	SessionToken    string // only for temporary credentials
}

// ParseS3 reads credentials from NAME=value lines, as in an environment file
// or one profile of ~/.aws/credentials. Its errors quote nothing from text.
func ParseS3(region string, text []byte) (*S3, error) {
	s3 := &S3{Region: region}
	fields := map[string]*string{
		"AWS_ACCESS_KEY_ID":     &s3.AccessKeyID,
		"AWS_SECRET_ACCESS_KEY": &s3.SecretAccessKey,
		"AWS_SESSION_TOKEN":     &s3.SessionToken,
	}
	for line := range strings.Lines(strings.TrimPrefix(string(text), "\ufeff")) {
		name, value, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(line), "export "), "=")
		name = strings.ToUpper(strings.TrimSpace(name))
		if field := fields[name]; field != nil {
			if *field != "" {
				return nil, fmt.Errorf("%s is given twice; keep one profile", name)
			}
			*field = strings.Trim(value, " \t\"'")
		}
	}
	if s3.AccessKeyID == "" || s3.SecretAccessKey == "" {
		return nil, errors.New("need the lines AWS_ACCESS_KEY_ID=ID and AWS_SECRET_ACCESS_KEY=KEY")
	}
	return s3, nil
}

// fetchObject asks for the object that out names, and for nothing else that
// the credentials would allow.
func (s *server) fetchObject(ctx context.Context, out *outgoing, resp *message.Response) error {
	path, ok := objectPath(s.base, out.target)
	if !ok || !out.reads() || out.body != nil {
		return ErrRefused
	}
	added, err := out.s3.sign(out.method, s.host, path, out.added)
	if err != nil {
		return err
	}
	signed := outgoing{method: out.method, target: path, header: out.header.Without(forOriginOnly), added: added}
	if err := s.roundTrip(ctx, "", &signed, resp); err != nil {
		return err
	}
	// Without a base path, /name may be a bucket. Only objects have an ETag.
	if resp.Status == http.StatusOK && !resp.Fields.Has("Etag") {
		resp.Discard()
		return ErrRefused
	}
	if resp.Status >= http.StatusBadRequest && out.method == http.MethodGet {
		censor(ctx, resp)
	}
	return nil
}

// objectPath returns the path in the one spelling that S3 signs. The query
// is left out: to S3 it selects operations and old versions.
func objectPath(base, target string) (string, bool) {
	target, _, _ = strings.Cut(target, "?")
	key, err := url.PathUnescape(base + target)
	if err != nil || !strings.HasPrefix(key, "/") {
		return "", false
	}
	segments := strings.Split(key[1:], "/")
	for i, segment := range segments {
		if segment == "" || segment == "." || segment == ".." {
			return "", false
		}
		segments[i] = strings.ReplaceAll(url.QueryEscape(segment), "+", "%20")
	}
	return "/" + strings.Join(segments, "/"), true
}

// sign returns added with the fields of a signature.
func (s3 *S3) sign(method, host, path string, added message.Header) (message.Header, error) {
	u, err := url.ParseRequestURI(path)
	if err != nil {
		return nil, err
	}
	req := &http.Request{Method: method, Host: host, URL: u, Header: http.Header{}}
	for _, f := range added {
		if f.Value != "" {
			req.Header.Add(f.Name, f.Value)
		}
	}
	noPayload := sha256.Sum256(nil)
	signer := sigv4.New(func(o *v4.SignerOptions) { o.DisableDoublePathEscape, o.AddPayloadHashHeader = true, true })
	err = signer.SignRequest(&sigv4.SignRequestInput{
		Request:     req,
		PayloadHash: noPayload[:],
		Credentials: credentials.Credentials{AccessKeyID: s3.AccessKeyID, SecretAccessKey: s3.SecretAccessKey, SessionToken: s3.SessionToken},
		Service:     "s3",
		Region:      s3.Region,
	})
	signed := added.Without(func(name string) bool { return name == "Authorization" })
	for _, name := range []string{"Authorization", "X-Amz-Date", "X-Amz-Content-Sha256", "X-Amz-Security-Token"} {
		signed = append(signed, message.Field{Name: name, Value: req.Header.Get(name)})
	}
	return signed, err
}

// censor reduces an S3 error to its code. The rest names the bucket, and may
// quote the signed request with its key id and session token.
func censor(ctx context.Context, resp *message.Response) {
	text := string(resp.Data)
	if resp.Body != nil {
		if chunk, err := resp.Body.Next(ctx); err == nil {
			text += string(chunk.Data)
		}
		resp.Body.Close()
	}
	_, rest, _ := strings.Cut(text, "<Code>")
	code, _, ok := strings.Cut(rest, "</Code>")
	if !ok {
		code = http.StatusText(resp.Status)
	}
	resp.Fields = resp.Fields.Without(func(name string) bool { return name == "Content-Type" || name == "Content-Encoding" }).
		With("Content-Type", "text/plain; charset=utf-8")
	resp.Data, resp.Body = []byte(code+"\n"), nil
	resp.Length = int64(len(resp.Data))
}
