package applied

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ringcdn/ringcdn/internal/api"
	"github.com/ringcdn/ringcdn/internal/testkit"
)

// fleet is real keepers, with their files, on a network that a test can cut.
type fleet struct {
	t       *testing.T
	members []*member
	clock   time.Time
	applies int

	mu       sync.Mutex
	lose     func() bool // whether the next message is lost; nil for never
	onCommit func()      // runs before each commit is delivered
}

// member is a [Host] whose config is only a text. It refuses one that names it.
type member struct {
	*fleet
	name, dir string
	skew      time.Duration
	side      int // of a partition
	older     bool

	keeper  *Keeper // nil while it is down
	running *api.PackedConfig
	entry   string
}

var ownFile = &api.PackedConfig{Name: "ringcdn.yaml", Text: []byte("v: own")}

func startFleet(t *testing.T, size int) *fleet {
	f := &fleet{t: t, clock: time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC)}
	dir := t.TempDir()
	for i := range size {
		name := fmt.Sprint("e", i+1)
		f.members = append(f.members, &member{fleet: f, name: name, dir: filepath.Join(dir, name)})
	}
	for _, m := range f.members {
		m.start()
	}
	return f
}

// start asks the first member that it can reach, as a node does.
func (m *member) start() {
	k, err := Open(Options{Name: m.name, Dir: m.dir, Log: slog.New(slog.DiscardHandler), Now: func() time.Time { return m.clock.Add(m.skew) }})
	testkit.Must(m.t, err)
	d := k.Current()
	for _, other := range m.members {
		if fetched, err := k.Fetch(func(msg Message) (Message, error) { return m.Exchange(m.t.Context(), other.name, msg) }); err == nil {
			d = Merge(d, fetched)
			break
		}
	}
	_ = m.Enforce(d, false)
	k.Attach(d, m, network{m})
	m.keeper = k
}

func (m *member) Running() (*api.PackedConfig, error) { return m.running, nil }
func (m *member) OwnFile() (*api.PackedConfig, error) { return ownFile, nil }

func (m *member) Check(p *api.PackedConfig) Verdict {
	if p != nil && strings.HasSuffix(string(p.Text), "not "+m.name) {
		return Verdict{Refusal: "no"}
	}
	return Verdict{}
}

func (m *member) Enforce(d Document, _ bool) error {
	m.running, m.entry = d.Config, d.Latest().ID
	if d.Config == nil {
		m.running = ownFile
	}
	return nil
}

func (m *member) Exchange(_ context.Context, name string, msg Message) (Message, error) {
	return call(m, name, msg, func(to *member, msg Message) (Message, error) { return to.keeper.Handle(msg) })
}

// call passes both halves through JSON, and may lose either.
func call[Request, Reply any](from *member, name string, request Request, handle func(*member, Request) (Reply, error)) (reply Reply, err error) {
	lost := func() bool {
		from.mu.Lock()
		defer from.mu.Unlock()
		return from.lose != nil && from.lose()
	}
	for _, to := range from.members {
		if to.name == name && to.older {
			return reply, ErrOlderRelease
		}
		if to.name == name && to.keeper != nil && to.side == from.side && !lost() {
			if answer, err := handle(to, viaJSON(request)); !lost() {
				return viaJSON(answer), err
			}
		}
	}
	return reply, errors.New("no answer")
}

func viaJSON[T any](value T) (copied T) {
	if err := json.Unmarshal(testkit.Value(json.Marshal(value)), &copied); err != nil {
		panic(err)
	}
	return copied
}

type network struct{ *member }

func (n network) Members() (peers []Peer) {
	for _, m := range n.members {
		peers = append(peers, Peer{Name: m.name, Live: m.keeper != nil && m.side == n.side, Config: m.entry})
	}
	return peers
}

func (n network) Check(_ context.Context, names []string, p *api.PackedConfig) (answers []Answer[Verdict]) {
	for _, name := range names {
		verdict, err := call(n.member, name, p, func(to *member, p *api.PackedConfig) (Verdict, error) { return to.keeper.Check(p), nil })
		answers = append(answers, Answer[Verdict]{name, verdict, err})
	}
	return answers
}

func (n network) Commit(_ context.Context, names []string, d Document) (answers []Answer[Receipt]) {
	for _, name := range names {
		if n.onCommit != nil {
			n.onCommit()
		}
		a := Answer[Receipt]{Member: name, Err: errors.New("the leader has died")}
		if n.keeper != nil {
			a.Reply, a.Err = call(n.member, name, d, func(to *member, d Document) (Receipt, error) { return to.keeper.Commit(d) })
		}
		answers = append(answers, a)
	}
	return answers
}

// request returns the next one, a second after the last. text is the config, if it is an apply.
func (f *fleet) request(action api.ApplyAction, text string) api.ApplyRequest {
	f.applies++
	f.clock = f.clock.Add(time.Second)
	r := api.ApplyRequest{ID: fmt.Sprint("id", f.applies), Action: action, By: "root@ns1"}
	if action == api.Apply {
		r.Config = &api.PackedConfig{Name: "ringcdn.yaml", Text: []byte("v: " + text)}
	}
	return r
}

func (m *member) do(r api.ApplyRequest) api.ApplyReport {
	m.t.Helper()
	report, err := m.keeper.Apply(m.t.Context(), r)
	testkit.Must(m.t, err)
	return report
}

func (m *member) apply(text string) api.ApplyReport { return m.do(m.request(api.Apply, text)) }

// heal ends every fault, and gives news the rounds that it needs to go round.
func (f *fleet) heal() {
	f.lose, f.onCommit, f.clock = nil, nil, f.clock.Add(time.Second)
	for _, m := range f.members {
		m.side = 0
	}
	for _, m := range f.members {
		if m.keeper == nil {
			m.start()
		}
	}
	for range 3 {
		for _, m := range f.members {
			m.keeper.Refresh(f.t.Context())
		}
	}
}

func (f *fleet) wantAllRun(text string) {
	f.t.Helper()
	for _, m := range f.members {
		if got := string(m.running.Text); got != "v: "+text {
			f.t.Fatalf("%s runs %q, want %q", m.name, got, "v: "+text)
		}
	}
}
