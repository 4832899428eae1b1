#!/bin/sh
# Lints the Java and Python examples, then runs them against the daemon.
# Arguments go to go test: scripts/interop.sh -run Redisson
set -eu
cd "$(dirname "$0")/.."

venv=$PWD/.tools/venv
[ -x "$venv/bin/pip" ] || python3 -m venv "$venv"
(
	cd examples/python
	"$venv/bin/pip" install --quiet --disable-pip-version-check -r requirements-dev.txt
	"$venv/bin/ruff" check --no-cache
	"$venv/bin/ruff" format --no-cache --diff
	"$venv/bin/mypy" --cache-dir "$venv/mypy-cache" .
)

# The app is compiled once, and run on both major versions of Redisson.
(
	cd examples/java
	mvn --batch-mode --quiet compile checkstyle:check dependency:build-classpath
	mvn --batch-mode --quiet -Dredisson.version=4.8.0 dependency:build-classpath
)

go test -tags interop -count=1 -timeout 20m "$@" ./test/interop
