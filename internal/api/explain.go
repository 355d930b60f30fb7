package api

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
