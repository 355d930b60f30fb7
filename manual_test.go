package main

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ringcdn/ringcdn/internal/testkit"
)

var (
	fencedCode  = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	inlineCode  = regexp.MustCompile("``.*?``|`[^`\n]*`")
	linkTarget  = regexp.MustCompile(`\]\(([^)\s]+)[^)]*\)`)
	heading     = regexp.MustCompile(`(?m)^#+ +(.+)$`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
	packageRow  = regexp.MustCompile("(?m)^\\| `([^`]+)` \\|")
)

// manualPages returns the Markdown at the top and under docs, less its code blocks, by path.
func manualPages(t *testing.T) map[string]string {
	pages := map[string]string{}
	testkit.Must(t, fs.WalkDir(os.DirFS("."), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case entry.IsDir() && name != "." && !within(name, "docs"):
			err = fs.SkipDir
		case path.Ext(name) == ".md":
			var text []byte
			text, err = os.ReadFile(name)
			pages[name] = fencedCode.ReplaceAllString(string(text), "")
		}
		return err
	}))
	return pages
}

// anchors returns the names that GitHub gives a page's headings.
func anchors(page string) (names []string) {
	seen := map[string]int{}
	for _, match := range heading.FindAllStringSubmatch(page, -1) {
		name := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
		earlier := seen[name]
		seen[name]++
		if earlier > 0 {
			name += "-" + strconv.Itoa(earlier)
		}
		names = append(names, name)
	}
	return names
}

func TestTheManualsLinksResolveAndReachEveryPage(t *testing.T) {
	pages, linked := manualPages(t), map[string]bool{"README.md": true}
	for name, page := range pages {
		for _, match := range linkTarget.FindAllStringSubmatch(inlineCode.ReplaceAllString(page, ""), -1) {
			link := match[1]
			if strings.Contains(link, "://") {
				continue
			}
			file, anchor, hasAnchor := strings.Cut(link, "#")
			if file == "" {
				file = name
			} else {
				file = path.Join(path.Dir(name), file)
				linked[file] = true
			}
			if _, err := os.Stat(file); err != nil {
				t.Errorf("%s links to %s, which does not exist", name, link)
			} else if hasAnchor && !slices.Contains(anchors(pages[file]), anchor) {
				t.Errorf("%s links to %s, but %s has no such heading", name, link, file)
			}
		}
	}
	for name := range pages {
		if !linked[name] {
			t.Errorf("no page links to %s", name)
		}
	}
}

func TestArchitectureMapsEveryPackage(t *testing.T) {
	_, section, _ := strings.Cut(manualPages(t)["docs/architecture.md"], "\n## The packages\n")
	section, _, _ = strings.Cut(section, "\n## ")
	mapped, exists := map[string]bool{".": true}, map[string]bool{}
	for _, row := range packageRow.FindAllStringSubmatch(section, -1) {
		mapped[row[1]] = true
	}
	for name := range sources(t) {
		exists[path.Dir(name)] = true
	}
	for dir := range exists {
		if !mapped[dir] {
			t.Errorf("docs/architecture.md has no row for the package %s", dir)
		}
	}
	for dir := range mapped {
		if !exists[dir] {
			t.Errorf("docs/architecture.md has a row for %s, which is not a package", dir)
		}
	}
}
