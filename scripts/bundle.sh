#!/bin/sh
# Gathers bin/stoker and all that is installed with it in a folder: scripts/bundle.sh DIR
set -eu
umask 022

mkdir -p "$1/completions"
install -m 755 bin/stoker packaging/install.sh "$1"
install -m 644 LICENSE packaging/config.hcl packaging/stoker.env systemd/*.service monitoring/alerts.yml monitoring/dashboard.json "$1"
for shell in bash zsh fish; do
	bin/stoker completion "$shell" >"$1/completions/stoker.$shell"
done
