#!/bin/sh
# Installs bin/stoker the way a tarball does, under PREFIX and DESTDIR.
set -eu

bundle=$(mktemp -d)
trap 'rm -rf "$bundle"' EXIT
scripts/bundle.sh "$bundle"
sh "$bundle/install.sh"
