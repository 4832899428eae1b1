#!/bin/sh
# Runs every fuzz target for the given time each: scripts/fuzz.sh 10s
# go test fuzzes only one target of one package at a time.
set -eu

duration=${1:?usage: fuzz.sh DURATION}
packages=$(go list ./...)
for package in $packages; do
	targets=$(go test -list '^Fuzz' "$package")
	for target in $(echo "$targets" | grep '^Fuzz'); do
		echo "$package: $target"
		go test -run '^$' -fuzz "^$target\$" -fuzztime "$duration" "$package"
	done
done
