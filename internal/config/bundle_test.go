package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ringcdn/ringcdn/internal/testkit"
)

func TestBundleCompilesWithNoFileOnDisk(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "absent")
	token := filepath.Join(dir, "purge.token")
	b := Bundle{Path: filepath.Join(dir, "ringcdn.yaml"), Text: []byte(everything), Files: map[string][]byte{
		filepath.Join(dir, "ringcdn.secret"): []byte(strings.Repeat("s", 32)),
		filepath.Join(dir, "s3.env"):         []byte("AWS_ACCESS_KEY_ID=id\nAWS_SECRET_ACCESS_KEY=key\n"),
		token:                                []byte("token\n"),
	}}
	compiled, err := Compile(b)
	testkit.Must(t, err)
	shop := compiled.Sites.Sites[0]
	expect(t, "contents", []string{compiled.Secrets[0], shop.Origin.S3.SecretAccessKey, shop.Purge.Token}, []string{strings.Repeat("s", 32), "key", "token"})
	expect(t, "warnings that the host adds", len(compiled.Config.WarningsOnHost())-len(compiled.Config.Warnings()), 1)

	// A file that the bundle lacks is not looked for on disk.
	testkit.Must(t, os.Mkdir(dir, 0o700))
	testkit.Must(t, os.WriteFile(token, b.Files[token], 0o600))
	delete(b.Files, token)
	if _, err := Compile(b); err == nil || !strings.Contains(err.Error(), "token_file: "+token+" was not sent") {
		t.Errorf("without the token: %v", err)
	}
}

func TestSecretsNeedNoOtherFile(t *testing.T) {
	t.Chdir(t.TempDir())
	testkit.Must(t, os.WriteFile("ringcdn.secret", []byte(strings.Repeat("s", 32)), 0o600))
	secrets, err := mustParse(t, everything).ReadSecrets()
	testkit.Must(t, err)
	expect(t, "secrets", secrets, []string{strings.Repeat("s", 32)})
}
