package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/cache-stoker/stoker/internal/problem"
)

const maxFileBytes = 1 << 20

var errTooLarge = problem.New("the file is larger than 1 MB; check that it is the right one")

func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, unreadable(err)
	}
	defer func() { _ = f.Close() }()
	data, err := io.ReadAll(io.LimitReader(f, maxFileBytes+1))
	if err != nil {
		return nil, unreadable(err)
	}
	if len(data) > maxFileBytes {
		return nil, errTooLarge
	}
	return data, nil
}

func unreadable(err error) error {
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	return problem.New("the file cannot be read (%w); check its path and permissions", err)
}

// decode returns a file's text as UTF-8 with Unix line ends.
func decode(data []byte) (string, error) {
	text, _, err := transform.String(encoding.BOMOverride(transform.Nop), string(data))
	if err != nil {
		return "", problem.New("the file cannot be decoded (%w); save it as UTF-8", err)
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), nil
}

// secrets returns the path of the stoker.env beside the configuration, or "" if there is none.
func (p *parser) secrets() string {
	path, _ := filepath.Abs(filepath.Join(p.dir, "stoker.env"))
	if _, err := os.Stat(path); err != nil {
		return ""
	}
	return path
}

// readNamed reads a text file that the configuration names.
func (p *parser) readNamed(path string) (string, error) {
	// "certs\tls.pem" is valid HCL, with a tab in it.
	if strings.ContainsFunc(path, unicode.IsControl) {
		return "", problem.New(`%s: a backslash in the path was read as an escape; write / or \\`, show(path))
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(p.dir, path)
	}
	if filepath.Dir(path) != p.credentials {
		p.files = append(p.files, path)
	}
	data, err := readFile(path)
	if err != nil && strings.Contains(path, `\`) {
		return "", fmt.Errorf("%s: %w, and write / for each backslash", show(path), err)
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w", show(path), err)
	}
	return decode(data)
}
