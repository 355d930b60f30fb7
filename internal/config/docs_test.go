package config

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/ringcdn/ringcdn/internal/testkit"
)

func readDocs(t *testing.T, patterns ...string) map[string]string {
	texts := map[string]string{}
	for _, pattern := range patterns {
		paths, _ := filepath.Glob(filepath.Join("..", "..", pattern))
		for _, path := range paths {
			text, err := os.ReadFile(path)
			testkit.Must(t, err)
			texts[path] = string(text)
		}
	}
	if len(texts) == 0 {
		t.Fatalf("no file matches %q", patterns)
	}
	return texts
}

func TestExampleConfigsCompile(t *testing.T) {
	for path, text := range readDocs(t, "docs/examples/*.yaml") {
		if _, fault := compile(t, text); fault != "" {
			t.Errorf("%s: %s", path, fault)
		} else if warnings := mustParse(t, text).Warnings(); warnings != nil {
			t.Errorf("%s: %q", path, warnings)
		}
	}
}

// A block may leave out top-level keys, which then come from a minimal config,
// or be the rules of its site.
func TestEveryYAMLBlockInTheManualLoads(t *testing.T) {
	block, found := regexp.MustCompile("(?s)```ya?ml\n(.*?)```"), 0
	for path, page := range readDocs(t, "docs/*.md", "*.md") {
		for _, match := range block.FindAllStringSubmatch(page, -1) {
			found++
			if strings.HasPrefix(match[1], "rules:") {
				match[1] = minimal + "    " + strings.ReplaceAll(match[1], "\n", "\n    ")
			}
			var whole, part map[string]yaml.Node
			err := yaml.Unmarshal([]byte(minimal), &whole)
			if err == nil {
				err = yaml.Unmarshal([]byte(match[1]), &part)
			}
			maps.Copy(whole, part)
			if text, _ := yaml.Marshal(whole); err == nil {
				var c *Config
				if c, err = Parse("the block", text); err == nil {
					err = errors.Join(c.Warnings()...)
				}
			}
			if err != nil {
				t.Errorf("%s: %v\n%s", path, err, match[1])
			}
		}
	}
	if found == 0 {
		t.Error("the manual has no YAML block")
	}
}
