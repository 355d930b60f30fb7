package login

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringcdn/ringcdn/internal/logonce"
	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/origin"
)

var shopServer, blogServer = ServerName{"shop", "http://auth/may"}, ServerName{"blog", "http://auth/may"}

// slowServer gives one answer to all, after a second.
type slowServer struct {
	resp            message.Response
	asked, answered atomic.Int32
}

func (s *slowServer) Fetch(ctx context.Context, _ *message.Request, resp *message.Response) error {
	s.asked.Add(1)
	select {
	case <-time.After(time.Second):
	case <-ctx.Done():
		return ctx.Err()
	}
	s.answered.Add(1)
	*resp = s.resp
	return nil
}

func (*slowServer) Close() {}

func withServer(t *testing.T, resp message.Response, story func(*testing.T, *AuthServers, *slowServer)) {
	synctest.Test(t, func(t *testing.T) {
		server := &slowServer{resp: resp}
		all := NewAuthServers(newTasks(t), logonce.New(nil, 0), func(origin.Config) Client { return server })
		config := ServerConfig{Origin: origin.Config{Timeout: time.Minute}}
		all.Configure(map[ServerName]ServerConfig{shopServer: config, blogServer: config})
		story(t, all, server)
	})
}

func someQuestion() *Question {
	return &Question{Method: "GET", Scheme: "https", Host: "shop.test", Target: "/a", Client: someClient, Header: message.Header{{Name: "Cookie", Value: "s=1"}}}
}

func TestAnAnswerIsKeptForItsOwnMaxAge(t *testing.T) {
	for fields, want := range map[message.Lines]int{
		"Cache-Control: max-age=10\r\n":                       10,
		"Cache-Control: private, max-age=10, s-maxage=99\r\n": 10,
		"Cache-Control: max-age=10\r\nAge: 4\r\n":             6,
		"Cache-Control: max-age=10, no-store\r\n":             0,
		"Cache-Control: max-age=10, no-cache\r\n":             0,
		"Cache-Control: max-age=10\r\nSet-Cookie: s=2\r\n":    0,
		"Cache-Control: public, s-maxage=10\r\n":              0,
		"Cache-Control: max-age=10\r\nVary: Cookie\r\n":       10,
		"Cache-Control: max-age=10\r\nVary: Cookie, *\r\n":    0,
		"Cdn-Cache-Control: max-age=10\r\n":                   0,
		"Expires: Fri, 01 Jan 2100 00:00:00 GMT\r\n":          0,
	} {
		withServer(t, message.Response{Status: 403, Fields: fields}, func(t *testing.T, all *AuthServers, _ *slowServer) {
			began := time.Now()
			all.Ask(t.Context(), shopServer, someQuestion())
			for all.Recall(shopServer, someQuestion()) != nil {
				time.Sleep(time.Second)
			}
			if got := time.Since(began); got != time.Duration(max(want, 1))*time.Second {
				t.Errorf("%q: gone after %v, want %d s", fields, got, want)
			}
		})
	}
}

func TestAnAnswerIsKeptForExactlyItsValues(t *testing.T) {
	withServer(t, message.Response{Status: 204, Fields: "Cache-Control: max-age=60\r\n"}, func(t *testing.T, all *AuthServers, _ *slowServer) {
		all.Ask(t.Context(), shopServer, someQuestion())
		for i, change := range []func(*Question){
			func(q *Question) { q.Method = "HEAD" },
			func(q *Question) { q.Scheme = "http" },
			func(q *Question) { q.Host, q.Target = "shop.test/", "a" },
			func(q *Question) { q.Target = "/a?" },
			func(q *Question) { q.Client = netip.MustParseAddr("192.0.2.2") },
			func(q *Question) { q.Password = "Basic YTpi" },
			func(q *Question) { q.Header[0].Name = "Authorization" },
			func(q *Question) { q.Header = append(q.Header, message.Field{Name: "Cookie", Value: "t=2"}) },
			func(q *Question) { q.Header = nil },
		} {
			q := someQuestion()
			change(q)
			if all.Recall(shopServer, q) != nil {
				t.Errorf("change %d got the kept answer", i)
			}
		}
		same := someQuestion()
		same.Header = append(same.Header, message.Field{Name: "Accept", Value: "*/*"})
		if all.Recall(shopServer, same) == nil || all.Recall(blogServer, same) != nil {
			t.Error("the answer is not kept for its own site alone")
		}
		all.Configure(nil)
		if all.Recall(shopServer, same) != nil || all.Ask(t.Context(), shopServer, same) == nil {
			t.Error("a request that a reload overtook must be asked about afresh")
		}
	})
}

func TestEqualQuestionsShareACallButNoCookie(t *testing.T) {
	for fields, want := range map[message.Lines]int32{"": 1, "Set-Cookie: state=1\r\n": 20} {
		withServer(t, message.Response{Status: 401, Fields: fields}, func(t *testing.T, all *AuthServers, server *slowServer) {
			brief, cancel := context.WithTimeout(t.Context(), time.Millisecond)
			defer cancel()
			var crowd sync.WaitGroup
			crowd.Go(func() { all.Ask(brief, shopServer, someQuestion()) })
			synctest.Wait()
			for range 19 {
				crowd.Go(func() {
					if all.Ask(t.Context(), shopServer, someQuestion()) == nil {
						t.Error("no answer, once the first client had left")
					}
				})
			}
			crowd.Wait()
			if server.asked.Load() != want {
				t.Errorf("%q: %d calls, want %d", fields, server.asked.Load(), want)
			}
		})
	}
}

func TestACallThatNobodyAwaitsIsGivenUp(t *testing.T) {
	withServer(t, message.Response{Status: 200}, func(t *testing.T, all *AuthServers, server *slowServer) {
		brief, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		all.Ask(brief, shopServer, someQuestion())
		if all.Ask(t.Context(), shopServer, someQuestion()) == nil || server.answered.Load() != 1 || server.asked.Load() != 2 {
			t.Errorf("%d of %d calls were answered, want the second of two", server.answered.Load(), server.asked.Load())
		}
	})
}

func TestAServerIsFailingFromItsThirdFailureInARow(t *testing.T) {
	withServer(t, message.Response{}, func(t *testing.T, all *AuthServers, server *slowServer) {
		began := time.Now()
		for i, status := range []int{500, 431, 403, 500, 500, 500, 200} {
			server.resp.Status = status
			all.Ask(t.Context(), shopServer, someQuestion())
			if got := all.Failures(began); (len(got) == 1) != (i == 5) || all.Failures(time.Now()) != nil {
				t.Errorf("after answer %d, the failures are %v", i, got)
			}
		}
	})
}

func TestASiteFillsOnlyItsOwnShareOfMemory(t *testing.T) {
	page := message.Response{Status: 403, Fields: "Cache-Control: max-age=9999\r\n", Data: []byte(strings.Repeat("x", maxBody))}
	withServer(t, page, func(t *testing.T, all *AuthServers, _ *slowServer) {
		all.Ask(t.Context(), blogServer, someQuestion())
		q := someQuestion()
		for i := range 2 * answerMemory / maxBody {
			q.Target = fmt.Sprint("/", i)
			all.Ask(t.Context(), shopServer, q)
		}
		held := all.named(shopServer).answers.kept.Len() * maxBody
		if held > answerMemory/2 || all.Recall(shopServer, q) == nil || all.Recall(blogServer, someQuestion()) == nil {
			t.Errorf("the site holds %d bytes, or a recent answer is gone", held)
		}
	})
}
