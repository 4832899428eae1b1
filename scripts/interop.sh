#!/bin/sh
# Lints the Java, Python and Django examples, then runs them against the daemon.
# Arguments go to go test: scripts/interop.sh -run Redisson
set -eu
cd "$(dirname "$0")/.."

venv=$PWD/.tools/venv
[ -x "$venv/bin/pip" ] || python3 -m venv "$venv"
# One install for both, so that pip refuses pins that disagree.
"$venv/bin/pip" install --quiet --disable-pip-version-check \
	-r examples/python/requirements-dev.txt -r examples/django/requirements-dev.txt
for example in python django; do
	(
		cd "examples/$example"
		"$venv/bin/ruff" check --no-cache
		"$venv/bin/ruff" format --no-cache --diff
		# mypy's Django plugin imports the settings, which need these. It connects to nothing.
		DATABASE_URL='' REDIS_URL='' "$venv/bin/mypy" --cache-dir "$venv/mypy-cache/$example" .
	)
done

# The app is compiled once, and run on both major versions of Redisson.
(
	cd examples/java
	mvn --batch-mode --quiet compile checkstyle:check dependency:build-classpath
	mvn --batch-mode --quiet -Dredisson.version=4.8.0 dependency:build-classpath
)

go test -tags interop -count=1 -timeout 20m "$@" ./test/interop
