package loader

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

// longestRetryAfter bounds what one mistaken header can cost.
const longestRetryAfter = 10 * time.Minute

// newTransport uses no proxy from the environment, which would see the headers.
func newTransport(opts *keyspace.Loader) *http.Transport {
	return &http.Transport{
		DialContext:            (&net.Dialer{Timeout: opts.Timeout / 2}).DialContext, // so that it is not taken for a slow id
		TLSClientConfig:        opts.TLS,
		TLSHandshakeTimeout:    opts.Timeout,
		DisableCompression:     true, // the body's bytes are the value
		MaxIdleConnsPerHost:    opts.MaxConcurrency,
		IdleConnTimeout:        time.Minute,
		MaxResponseHeaderBytes: 64 << 10,
	}
}

// request sends one GET. An error is the whole app's, and starts a back-off; a row that Failed may be its id's alone.
func (l *Loader) request(ctx context.Context, t *budget.Ticket, id, address string) (answer, error) {
	bounded, cancel := context.WithTimeout(ctx, l.ks.Loader.Timeout)
	defer cancel()
	start := time.Now()
	a, err := l.exchange(bounded, t, id, address)
	switch {
	case err == nil:
	case ctx.Err() != nil: // the caller gave up, which is no fault of the app's
		return a, ctx.Err()
	case bounded.Err() != nil:
		a, err = failed("the loader gave no answer within %v; make the route quicker, or raise loader.timeout", l.ks.Loader.Timeout), nil
	default:
		t.ServerFailed()
		err = fmt.Errorf("loader: %w", err)
	}
	a.ID = id
	switch {
	case a.Outcome == source.Failed:
		l.observe(time.Since(start), a.Problem)
	case a.doubt.Exists():
		l.observe(time.Since(start), answered(a.doubt))
	default:
		l.observe(time.Since(start), err)
	}
	return a, err
}

// exchange uses the transport with no client round it, and so follows no redirect.
func (l *Loader) exchange(ctx context.Context, t *budget.Ticket, id, address string) (answer, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return answer{}, errors.New("the URL is not valid")
	}
	req.Header.Set("User-Agent", "stoker")
	for name, value := range l.ks.Loader.Headers {
		req.Header.Set(name, value)
	}
	req.Host = req.Header.Get("Host")
	res, err := l.transport.RoundTrip(req)
	if err != nil {
		return answer{}, censor(err)
	}
	defer res.Body.Close()
	body, err := io.ReadAll(io.LimitReader(res.Body, codec.MaxValueBytes+1))
	if err != nil {
		return answer{}, censor(err)
	}

	status := strings.TrimSpace(fmt.Sprint(res.StatusCode, " ", http.StatusText(res.StatusCode))) // the app's own words could be anything
	wait := retryAfter(res.Header.Get("Retry-After"))
	switch code := res.StatusCode; {
	case code == http.StatusOK, code/100 == 2 && l.ks.AppWrites():
		return l.value(id, body, encodedUnasked(req, res)), nil
	case code == http.StatusNotFound:
		return answer{Row: source.Row{Outcome: source.Absent}}, nil
	case code == http.StatusUnauthorized:
		return answer{}, problem.New("the app answers %s; correct loader.headers", status)
	case wait > 0, code == http.StatusTooManyRequests, code == http.StatusServiceUnavailable:
		t.HoldOff(wait)
		return answer{}, problem.New("the app answers %s; see that it is up, or lower loader.max_requests_per_second", status)
	case code/100 == 3:
		return failed("the loader answers %s, and no redirect is followed; write the final address in loader.url, with any slash at its end", status), nil
	default:
		return failed("the loader answers %s; see the app's log, and check loader.url and loader.headers", status), nil
	}
}

func failed(format string, args ...any) answer {
	return answer{Row: source.Row{Outcome: source.Failed, Problem: problem.New(format, args...)}}
}

func unfit(why problem.Problem) answer {
	return answer{Row: source.Row{Outcome: source.Unfit, Problem: why}}
}

func found(value string, d doubt) answer {
	return answer{Row: source.Row{Outcome: source.Found, Value: value}, doubt: d}
}

// value judges the body of a 200.
func (l *Loader) value(id string, body []byte, encodedUnasked bool) answer {
	value, f := string(body), &l.ks.Format
	onlyJSON := f.Storage == codec.String
	if onlyJSON {
		value = strings.TrimSpace(value) // most JSON encoders end with a line break
	}
	switch {
	case l.ks.AppWrites():
		return found("", doubt{})
	case len(body) > codec.MaxValueBytes:
		return unfit(problem.New("the loader's response is larger than 4 MiB; have it send less"))
	case encodedUnasked:
		return found(value, compressed)
	case value == "":
		return found(value, emptyBody)
	}
	switch form := f.Parse(value).Form; {
	case form == codec.Unreadable && codec.Encoding(value) != "JSON":
		return found(value, notJSON)
	case form != codec.Plain:
		return unfit(problem.New("the loader's response would be read as a null marker or an envelope, or is JSON encoded twice; have it send the bare value"))
	case onlyJSON:
		return found(value, doubt{})
	default:
		return found(value, l.usual.judge(id, value))
	}
}

// encodedUnasked reports whether a body has a Content-Encoding that loader.headers did not ask for. Where
// they did, the encoded bytes are the value.
func encodedUnasked(req *http.Request, res *http.Response) bool {
	encoding := strings.ToLower(res.Header.Get("Content-Encoding"))
	// Some apps put their character set in that header, which clients pass over.
	changesBytes := slices.ContainsFunc([]string{"gzip", "deflate", "br", "zstd", "compress"}, func(name string) bool {
		return strings.Contains(encoding, name)
	})
	return changesBytes && !strings.Contains(strings.ToLower(req.Header.Get("Accept-Encoding")), encoding)
}

// retryAfter reads that header, which holds seconds or a date.
func retryAfter(header string) time.Duration {
	if at, err := http.ParseTime(header); err == nil {
		return min(time.Until(at), longestRetryAfter)
	}
	seconds, _ := strconv.ParseUint(header, 10, 32) // 0 if it is not a number, and the most if it is too large
	return min(time.Duration(seconds)*time.Second, longestRetryAfter)
}

// censor passes on only the errors of the connection. The others quote what the app sent.
func censor(err error) error {
	if network, ok := errors.AsType[*net.OpError](err); ok {
		return problem.New("%w; see that the app is up, and that loader.url has its address", network)
	}
	if certificate, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return problem.New("%w; set ca_file or server_name in the loader's tls block", certificate)
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return problem.New("the app closed the connection before its answer was whole; see the app's log")
	}
	return problem.New("the answer is not valid HTTP; check the scheme and the port in loader.url")
}
