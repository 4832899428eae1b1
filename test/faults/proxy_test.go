//go:build faults

package faults

import (
	"bytes"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/testenv"
)

// proxy stands between a daemon and one server, so that a test can pick out a request by its bytes and
// hold, lose or damage it or its reply.
type proxy struct {
	addr string

	t      *testing.T
	mu     sync.Mutex
	rules  []*rule
	server string                      // where new connections go
	text   func(request []byte) string // what the patterns see
}

type rule struct {
	pattern *regexp.Regexp
	act     func(l *link, match []string)
}

func newProxy(t *testing.T, server string) *proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	p := &proxy{t: t, addr: listener.Addr().String(), server: server, text: withoutHint}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serve(client)
		}
	}()
	return p
}

// on has act called before each matching request is passed on, until stop is called.
func (p *proxy) on(pattern string, act func(l *link, match []string)) (stop func()) {
	r := &rule{regexp.MustCompile("(?s)" + pattern), act}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rules = append(p.rules, r)
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.rules = slices.DeleteFunc(slices.Clone(p.rules), func(other *rule) bool { return other == r })
	}
}

// withoutHint leaves out MySQL's hint, so that no pattern needs it.
func withoutHint(request []byte) string {
	return strings.Replace(string(request), "/*+ MERGE(stoker_source) */ ", "", 1)
}

// readAs has the patterns see each request as text gives it.
func (p *proxy) readAs(text func(request []byte) string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.text = text
}

// moveTo sends new connections to another server, and leaves those that are open.
func (p *proxy) moveTo(server string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.server = server
}

func (p *proxy) serve(client net.Conn) {
	defer client.Close()
	p.mu.Lock()
	addr := p.server
	p.mu.Unlock()
	server, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	l := &link{client: client, server: server}
	go l.pump(server, client, func(reply []byte) []byte {
		l.mu.Lock()
		edits := l.edits
		l.edits = nil
		l.mu.Unlock()
		for _, edit := range edits {
			if !bytes.HasPrefix(reply, []byte("-NOSCRIPT")) { // that request did nothing, and comes again
				reply = edit(reply)
			}
		}
		return reply
	})
	l.pump(client, server, func(request []byte) []byte {
		p.mu.Lock()
		rules, read := p.rules, p.text
		p.mu.Unlock()
		text := read(request)
		for _, r := range rules {
			if match := r.pattern.FindStringSubmatch(text); match != nil {
				r.act(l, match)
			}
		}
		return request
	})
}

// link is one connection through a proxy.
type link struct {
	client, server net.Conn

	mu    sync.Mutex
	edits []func(reply []byte) []byte
}

func (l *link) pump(from, to net.Conn, edit func([]byte) []byte) {
	defer l.cut()
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if err == nil {
			_, err = to.Write(edit(buffer[:n]))
		}
		if err != nil {
			return
		}
	}
}

// onReply has the start of the next reply go through edit.
func (l *link) onReply(edit func(reply []byte) []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.edits = append(l.edits, edit)
}

func (l *link) cut() {
	l.client.Close()
	l.server.Close()
}

// trap holds up whatever falls into it, until it is released.
type trap struct {
	t       *testing.T
	sprung  chan struct{}
	hold    func()
	release func()
}

func newTrap(t *testing.T) *trap {
	tr, open := &trap{t: t, sprung: make(chan struct{})}, make(chan struct{})
	spring := sync.OnceFunc(func() { close(tr.sprung) })
	tr.hold = func() {
		spring()
		<-open
	}
	tr.release = sync.OnceFunc(func() { close(open) })
	t.Cleanup(tr.release)
	return tr
}

// holdRequest keeps matching requests from the server. They arrive when they are released.
func (p *proxy) holdRequest(pattern string) *trap {
	tr := newTrap(p.t)
	p.on(pattern, func(*link, []string) { tr.hold() })
	return tr
}

// holdReply lets the server carry out matching requests, and keeps its answers from the daemon.
func (p *proxy) holdReply(pattern string) *trap {
	return p.holdReplyIf(pattern, func() bool { return true })
}

// holdReplyIf is holdReply for the requests that come while a condition holds.
func (p *proxy) holdReplyIf(pattern string, holds func() bool) *trap {
	tr := newTrap(p.t)
	p.on(pattern, func(l *link, _ []string) {
		if !holds() {
			return
		}
		l.onReply(func(reply []byte) []byte {
			tr.hold()
			return reply
		})
	})
	return tr
}

// await returns once something is held.
func (tr *trap) await() *trap {
	tr.t.Helper()
	select {
	case <-tr.sprung:
	case <-time.After(patience):
		tr.t.Fatal("the daemon never came to the step that was to be held")
	}
	return tr
}
