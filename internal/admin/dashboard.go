package admin

import (
	"context"
	"embed"
	"encoding/json"
	"net/http"
	"path"
	"strings"

	"golang.org/x/sync/singleflight"

	"github.com/ringcdn/ringcdn/internal/api"
	"github.com/ringcdn/ringcdn/ring"
)

const (
	// ringSamples is how many evenly spaced slots the page draws of a ring.
	ringSamples = 256

	// maxLocates bounds the questions that pages can put to the cluster at once.
	maxLocates = 8
)

//go:embed dashboard
var assets embed.FS

// dashboard serves the page and the JSON that it polls.
type dashboard struct {
	options Options
	polls   singleflight.Group // pages that poll at once share one call of Status
	locates chan struct{}
}

func dashboardHandler(options Options) http.Handler {
	d := &dashboard{options: options, locates: make(chan struct{}, maxLocates)}
	mux := http.NewServeMux()
	mux.HandleFunc("/", serveAsset)
	mux.HandleFunc("/api/status", d.status)
	mux.HandleFunc("/api/rings", d.rings)
	mux.HandleFunc("/api/locate", d.locate)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}

func serveAsset(w http.ResponseWriter, r *http.Request) {
	http.ServeFileFS(w, r, assets, path.Join("dashboard", r.URL.Path))
}

func (d *dashboard) status(w http.ResponseWriter, r *http.Request) {
	status, _, _ := d.polls.Do("", func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), requestTimeout)
		defer cancel()
		return d.options.Status(ctx), nil
	})
	writeJSON(w, status)
}

func (d *dashboard) rings(w http.ResponseWriter, _ *http.Request) {
	owners := map[string][]string{}
	for region, r := range d.options.Rings() {
		for slot := 0; slot < ring.Slots && r.Len() > 0; slot += ring.Slots / ringSamples {
			owners[region] = append(owners[region], r.Owner(ring.Slot(slot)))
		}
	}
	writeJSON(w, owners)
}

func (d *dashboard) locate(w http.ResponseWriter, r *http.Request) {
	select {
	case d.locates <- struct{}{}:
		defer func() { <-d.locates }()
	default:
		http.Error(w, "too many URLs are being located; try again", http.StatusTooManyRequests)
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
	defer cancel()
	location, err := d.options.Locate(ctx, api.LocateQuery{URL: strings.TrimSpace(r.URL.Query().Get("url"))})
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	writeJSON(w, location)
}

func writeJSON(w http.ResponseWriter, value any) {
	text, err := json.Marshal(value)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(text) // a client that left needs no answer
}
