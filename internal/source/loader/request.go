package loader

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/keyspace"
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
func (l *Loader) request(ctx context.Context, t *budget.Ticket, address string) (source.Row, error) {
	bounded, cancel := context.WithTimeout(ctx, l.ks.Loader.Timeout)
	defer cancel()
	start := time.Now()
	row, err := l.exchange(bounded, t, address)
	switch {
	case err == nil:
	case ctx.Err() != nil: // the caller gave up, which is no fault of the app's
		return row, ctx.Err()
	case bounded.Err() != nil:
		row, err = failed("the loader gave no answer within %v; make the route quicker, or raise loader.timeout", l.ks.Loader.Timeout), nil
	default:
		t.ServerFailed()
		err = fmt.Errorf("loader: %w", err)
	}
	if row.Outcome == source.Failed {
		l.observe(time.Since(start), errors.New(row.Cause))
	} else {
		l.observe(time.Since(start), err)
	}
	return row, err
}

// exchange uses the transport with no client round it, and so follows no redirect.
func (l *Loader) exchange(ctx context.Context, t *budget.Ticket, address string) (source.Row, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return source.Row{}, errors.New("the URL is not valid")
	}
	req.Header.Set("User-Agent", "stoker")
	for name, value := range l.ks.Loader.Headers {
		req.Header.Set(name, value)
	}
	req.Host = req.Header.Get("Host")
	res, err := l.transport.RoundTrip(req)
	if err != nil {
		return source.Row{}, censor(err)
	}
	defer res.Body.Close()
	body, err := io.ReadAll(io.LimitReader(res.Body, codec.MaxValueBytes+1))
	if err != nil {
		return source.Row{}, censor(err)
	}

	status := strings.TrimSpace(fmt.Sprint(res.StatusCode, " ", http.StatusText(res.StatusCode))) // the app's own words could be anything
	wait := retryAfter(res.Header.Get("Retry-After"))
	switch code := res.StatusCode; {
	case code == http.StatusOK, code/100 == 2 && l.ks.AppWrites():
		return l.value(body), nil
	case code == http.StatusNotFound:
		return source.Row{Outcome: source.Absent}, nil
	case code == http.StatusUnauthorized:
		return source.Row{}, fmt.Errorf("the app answers %s; correct loader.headers", status)
	case wait > 0, code == http.StatusTooManyRequests, code == http.StatusServiceUnavailable:
		t.HoldOff(wait)
		return source.Row{}, fmt.Errorf("the app answers %s; see that it is up, or lower loader.max_requests_per_second", status)
	case code/100 == 3:
		return failed("the loader answers %s, and no redirect is followed; write the final address in loader.url, with any slash at its end", status), nil
	default:
		return failed("the loader answers %s; see the app's log, and check loader.url and loader.headers", status), nil
	}
}

func failed(format string, args ...any) source.Row {
	return source.Row{Outcome: source.Failed, Cause: fmt.Sprintf(format, args...)}
}

// value judges the body of a 200.
func (l *Loader) value(body []byte) source.Row {
	value, f := string(body), &l.ks.Format
	if f.Storage == codec.String {
		value = strings.TrimSpace(value) // most JSON encoders end with a line break
	}
	switch {
	case l.ks.AppWrites():
		return source.Row{Outcome: source.Found}
	case len(body) > codec.MaxValueBytes:
		return source.Row{Outcome: source.Unfit, Cause: "the loader's response is larger than 4 MiB; have it send less"}
	case f.Parse(value).Form != codec.Plain:
		return source.Row{Outcome: source.Unfit,
			Cause: "the loader's response would be read as a null marker or an envelope, or is not JSON; have it send the bare value, or correct json and mode"}
	default:
		return source.Row{Outcome: source.Found, Value: value}
	}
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
		return fmt.Errorf("%w; see that the app is up, and that loader.url has its address", network)
	}
	if certificate, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("%w; set ca_file or server_name in the loader's tls block", certificate)
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the app closed the connection before its answer was whole; see the app's log")
	}
	return errors.New("the answer is not valid HTTP; check the scheme and the port in loader.url")
}
