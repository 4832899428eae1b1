#!/bin/sh
# Neither enables nor starts the service: the installed configuration has no keyspace yet.
set -e

if [ -d "${DPKG_ROOT:-}/run/systemd/system" ]; then
	systemctl daemon-reload || true
	# After an upgrade, a daemon that is running moves to the new binary.
	systemctl try-restart stoker.service || true
fi

# A first install: dpkg names no earlier version, and rpm counts one package.
case "$1:${2:-}" in
configure: | 1:)
	echo "Edit config.hcl and stoker.env in /etc/stoker, then: systemctl enable --now stoker"
	;;
esac
