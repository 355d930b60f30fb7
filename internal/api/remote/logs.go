package remote

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/ringcdn/ringcdn/internal/api"
	"github.com/ringcdn/ringcdn/internal/cluster"
	"github.com/ringcdn/ringcdn/internal/task"
	"github.com/ringcdn/ringcdn/internal/view"
)

// LogsStream goes to each edge.
const LogsStream cluster.Stream[api.LogFilter, api.LogBatch] = "logs"

const (
	// followPoll is how often new edges are looked for, and lost ones tried again.
	followPoll = 500 * time.Millisecond

	// witnesses is how many other members a long command keeps in touch with, since those in join may leave.
	witnesses = 3
)

// LogReader takes what [Client.FollowLogs] finds. Its functions are called one at a time.
type LogReader struct {
	Batch func(edge string, batch api.LogBatch) error

	// State says that an edge is being followed, if cause is nil, or why not. It is called when that changes.
	State func(edge string, cause error)
}

// FollowLogs follows every edge, also those that start later, until ctx ends or reader.Batch fails.
func (c *Client) FollowLogs(ctx context.Context, filter api.LogFilter, reader LogReader) error {
	_, members, err := c.cluster.Members(ctx, c.join)
	if err != nil {
		return err
	}
	following, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	f := logFollower{client: c.cluster, filter: filter, reader: reader, fail: fail, busy: map[string]bool{}, followed: map[string]bool{}}
	var streams sync.WaitGroup
	for {
		for _, m := range members {
			if m.Has(cluster.Edge) && f.claim(m) {
				streams.Go(func() { f.follow(following, m) })
			}
		}
		if !task.Pause(following, followPoll) {
			break
		}
		hosts, live := slices.Clone(c.join), view.Live(members)
		for _, m := range live[:min(len(live), witnesses)] {
			hosts = append(hosts, m.Addr.String())
		}
		if _, latest, err := c.cluster.Members(following, hosts); err == nil {
			members = latest
		}
	}
	streams.Wait()
	if ctx.Err() != nil {
		return nil
	}
	return context.Cause(following)
}

type logFollower struct {
	client *cluster.Client
	filter api.LogFilter
	reader LogReader
	fail   context.CancelCauseFunc

	mu       sync.Mutex      // held for each call of reader
	busy     map[string]bool // the edges that have a goroutine
	followed map[string]bool // as the reader was last told
}

// claim reports whether the caller is to follow an edge. Of one that is down, it tells the reader.
func (f *logFollower) claim(edge cluster.Member) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.busy[edge.Name] {
		return false
	}
	if !edge.Live() {
		f.reportState(edge.Name, errors.New("it is down"))
		return false
	}
	f.busy[edge.Name] = true
	return true
}

func (f *logFollower) follow(ctx context.Context, edge cluster.Member) {
	err := LogsStream.Follow(ctx, f.client, edge, f.filter, func(batch api.LogBatch) error {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.reportState(edge.Name, nil)
		err := f.reader.Batch(edge.Name, batch)
		if err != nil {
			f.fail(err)
		}
		return err
	})
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.busy, edge.Name)
	switch {
	case ctx.Err() != nil:
	case errors.Is(err, cluster.ErrUnknownCall):
		f.reportState(edge.Name, errors.New("its release has no live log; upgrade it"))
	case errors.Is(err, context.Canceled):
		f.reportState(edge.Name, errors.New("it has fallen silent"))
	case hungUp(err) && f.followed[edge.Name]:
		f.reportState(edge.Name, errors.New("it has stopped, or the connection was lost"))
	default:
		f.reportState(edge.Name, err)
	}
}

// reportState tells the reader when an edge starts or stops being followed.
func (f *logFollower) reportState(edge string, cause error) {
	if was, told := f.followed[edge]; !told || was != (cause == nil) {
		f.followed[edge] = cause == nil
		f.reader.State(edge, cause)
	}
}
