package api

import "github.com/ringcdn/ringcdn/internal/message"

// LocateQuery asks where a URL belongs. With Explain, its owner also asks the
// origin for it, with Header.
type LocateQuery struct {
	URL     string         `json:"url"`
	Explain bool           `json:"explain,omitempty"`
	Header  message.Header `json:"header,omitempty"`
}

// Location is where a URL belongs, and where it is.
type Location struct {
	Site string `json:"site"`
	Slot string `json:"slot"`
	URL  string `json:"url"` // on its hashed name

	// Owner and Preference are those of the default region.
	Owner      string           `json:"owner"`
	Preference []string         `json:"preference"`
	Regions    []RegionLocation `json:"regions,omitempty"` // only if the config has regions

	CachedOn []string `json:"cached_on"`
	Silent   []string `json:"silent,omitempty"` // edges that did not say whether they hold it

	Explain *Explanation `json:"explain,omitempty"`
}

// RegionLocation is where a URL belongs in one region.
type RegionLocation struct {
	Name       string   `json:"name"`
	Owner      string   `json:"owner"` // "" if no edge is up
	Preference []string `json:"preference"`
}

// Explanation says whether a request's response is cached, and if not, why.
type Explanation struct {
	Cacheable bool   `json:"cacheable"`
	Reason    string `json:"reason,omitempty"` // as in Cache-Status's detail
	Advice    string `json:"advice,omitempty"`
	Rule      int    `json:"rule,omitempty"`     // the site's rule that matches, counted from 1
	Status    int    `json:"status,omitempty"`   // the origin's; 0 if it was not asked
	Lifetime  int64  `json:"lifetime,omitempty"` // in seconds
	Vary      string `json:"vary,omitempty"`

	// Fields are the lines of the origin's header that bear on caching.
	Fields []string `json:"fields,omitempty"`
}
