package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/cache-stoker/stoker/client"
)

var errNoSuchProduct = errors.New("the shop has no such product")

// site is the shop's service, as its customers see it.
type site struct {
	url  string
	http *http.Client
}

func newSite(addr string) *site {
	return &site{url: "http://" + addr, http: &http.Client{Timeout: patience, Transport: &http.Transport{MaxIdleConnsPerHost: 32}}}
}

func productPath(id int) string { return "/products/" + strconv.Itoa(id) }

func (s *site) get(ctx context.Context, path string) (string, error) {
	return s.ask(ctx, http.MethodGet, path, "")
}

func (s *site) ask(ctx context.Context, method, path, body string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, method, s.url+path, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	response, err := s.http.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	switch response.StatusCode {
	case http.StatusOK:
		return strings.TrimSpace(string(answer)), err
	case http.StatusNotFound:
		return "", errNoSuchProduct
	default:
		return "", fmt.Errorf("%s %s: %s", method, path, response.Status)
	}
}

// during returns what one of the service's caches counted while something happened.
func (s *site) during(ctx context.Context, keyspace string, happen func() error) (client.Stats, error) {
	var before, after map[string]client.Stats
	read := func(into *map[string]client.Stats) error {
		answer, err := s.get(ctx, "/stats")
		if err != nil {
			return err
		}
		return json.Unmarshal([]byte(answer), into)
	}
	if err := read(&before); err != nil {
		return client.Stats{}, err
	}
	if err := happen(); err != nil {
		return client.Stats{}, err
	}
	err := read(&after)
	a, b := after[keyspace], before[keyspace]
	return client.Stats{LocalHits: a.LocalHits - b.LocalHits, Rejections: a.Rejections - b.Rejections, Loads: a.Loads - b.Loads}, err
}
