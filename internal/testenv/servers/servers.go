// Package servers starts private Redis, MySQL and PostgreSQL servers for tests, benchmarks
// and the demo. Each one listens on a free loopback port, keeps its files in a
// temporary folder and reads no system configuration.
//
// The programs come from PATH. STOKER_TEST_REDIS_SERVER,
// STOKER_TEST_MYSQL_SERVER and STOKER_TEST_POSTGRES_SERVER name other ones.
package servers

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"
)

const (
	host = "127.0.0.1"

	// Ports come from below the range that the kernel hands out, so that no
	// outgoing connection takes the port of a server that is being restarted.
	firstPort = 12000
	portCount = 10000

	// busOffset is the distance from a Redis port to its cluster bus port.
	busOffset = 10000

	// patience bounds every wait. Only a broken server should reach it.
	patience = 2 * time.Minute
)

// FreeAddr returns a loopback address on which nothing listens at the moment.
func FreeAddr() (string, error) {
	var err error
	for range 100 {
		port := firstPort + rand.IntN(portCount)
		err = errors.Join(tryPort(port), tryPort(port+busOffset))
		if err == nil {
			return loopback(port), nil
		}
	}
	return "", fmt.Errorf("find a free port: %w", err)
}

func tryPort(port int) error {
	l, err := net.Listen("tcp", loopback(port))
	if err != nil {
		return err
	}
	return l.Close()
}

func loopback(port int) string {
	return net.JoinHostPort(host, strconv.Itoa(port))
}

// portOf returns the port of an address that FreeAddr made.
func portOf(addr string) string {
	return addr[len(host+":"):]
}

// findProgram returns the program that the environment variable names, or else
// the first of names that is installed. Symbolic links stay unresolved: Redis
// decides what to be from the name it is called by.
func findProgram(env string, names ...string) (string, error) {
	if name := os.Getenv(env); name != "" {
		path, err := exec.LookPath(name)
		if err != nil {
			return "", fmt.Errorf("%s: %w", env, err)
		}
		return filepath.Abs(path)
	}
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is not installed: run scripts/ensure.sh redis mysql postgres, or set %s", names[0], env)
}

// await polls check until it returns nil, and otherwise reports its last error.
func await(check func() error) error {
	deadline := time.Now().Add(patience)
	for {
		err := check()
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("gave up after %s: %w", patience, err)
		}
		time.Sleep(25 * time.Millisecond)
	}
}
