package message_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/ringcdn/ringcdn/internal/message"
)

func TestListKeepsQuotedCommas(t *testing.T) {
	got := slices.Collect(message.List(` a ,, b="c,\"d" ,	e`))
	if want := []string{"a", `b="c,\"d"`, "e"}; !slices.Equal(got, want) {
		t.Errorf("members = %q, want %q", got, want)
	}
}

func TestCloneBorrowsNothing(t *testing.T) {
	buf := []byte("GET")
	text := message.Borrow(buf)
	req := &message.Request{
		Method: text, Scheme: text, Host: text, Target: text, Proto: text, Header: message.Header{{Name: text, Value: text}},
	}
	c := req.Clone()
	copy(buf, "XXX")
	if got := c.Method + c.Scheme + c.Host + c.Target + c.Proto + c.Header.Get("GET"); got != strings.Repeat("GET", 6) {
		t.Errorf("after the buffer changed, the clone reads %q", got)
	}
}

func FuzzBlock(f *testing.F) {
	f.Add("a: b, \"c", "")
	f.Fuzz(func(t *testing.T, first, second string) {
		message.Lines(first).Has("A") // any text must be safe to scan
		message.ListHas(first, second)
		if strings.ContainsAny(first+second, "\r\n") {
			t.Skip()
		}
		want := message.Header{{Name: "A", Value: first}, {Name: "B", Value: second}}
		var got message.Header
		for name, value := range want.Lines().All() {
			got = append(got, message.Field{Name: name, Value: value})
		}
		if !slices.Equal(got, want) {
			t.Errorf("%q reads back as %q", want, got)
		}
	})
}
