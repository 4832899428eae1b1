package testenv

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
)

// Site is an app's HTTP server on loopback, for a loader to ask.
type Site struct {
	*httptest.Server

	mu       sync.Mutex
	handler  http.HandlerFunc
	requests []string
}

// NewSite starts a server that answers 404 until it is told otherwise.
func NewSite(t testing.TB) *Site {
	s := &Site{handler: http.NotFound}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.requests = append(s.requests, r.RequestURI)
		handler := s.handler
		s.mu.Unlock()
		handler(w, r)
	}))
	t.Cleanup(func() {
		s.CloseClientConnections() // which ends the handlers that wait for their callers to give up
		s.Close()
	})
	return s
}

// Handle answers the requests from now on.
func (s *Site) Handle(handler http.HandlerFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handler = handler
}

// Requests returns the path and query of each request so far.
func (s *Site) Requests() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}
