package main

import (
	"encoding/json"
	"errors"
	"log"
	"net/http"
	"unicode/utf8"

	"github.com/cache-stoker/stoker/client"
)

var errBadName = errors.New(`send {"name": "…"}, with 1 to 100 characters`)

func (s *shop) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /products/{id}", serve(s.products))
	mux.Handle("GET /products/{id}/price", serve(s.prices))
	mux.Handle("GET /products/{id}/stock", serve(s.stock))
	mux.Handle("PATCH /products/{id}", withName(func(r *http.Request, name string) (string, error) {
		return r.PathValue("id"), s.rename(r.Context(), r.PathValue("id"), name)
	}))
	mux.Handle("POST /products", withName(func(r *http.Request, name string) (string, error) { return s.create(r.Context(), name) }))
	mux.Handle("GET /stats", handler(func(*http.Request) (any, error) {
		return map[string]client.Stats{"product": s.products.Stats(), "price": s.prices.Stats(), "stock": s.stock.Stats()}, nil
	}))
	return http.MaxBytesHandler(mux, 4<<10)
}

func serve[T any](c *client.Cache[T]) handler {
	return func(r *http.Request) (any, error) { return c.Get(r.Context(), r.PathValue("id")) }
}

func withName(write func(r *http.Request, name string) (id string, err error)) handler {
	return func(r *http.Request) (any, error) {
		var body struct{ Name string }
		if json.NewDecoder(r.Body).Decode(&body) != nil || body.Name == "" || utf8.RuneCountInString(body.Name) > 100 {
			return nil, errBadName
		}
		id, err := write(r, body.Name)
		return map[string]json.Number{"id": json.Number(id)}, err
	}
}

// handler answers with JSON, or with the status that its error calls for.
type handler func(*http.Request) (any, error)

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch v, err := h(r); {
	case err == nil:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(v) // fails only if the caller has gone
	case errors.Is(err, errBadName):
		http.Error(w, err.Error(), http.StatusBadRequest)
	case errors.Is(err, client.ErrNotFound):
		http.Error(w, "no such product", http.StatusNotFound)
	case errors.Is(err, client.ErrOverloaded), errors.Is(err, client.ErrTimeout):
		w.Header().Set("Retry-After", "1")
		http.Error(w, "busy; try again", http.StatusServiceUnavailable)
	default:
		if r.Context().Err() == nil {
			log.Printf("%s: %v", r.Pattern, err)
		}
		http.Error(w, "something failed", http.StatusInternalServerError)
	}
}
