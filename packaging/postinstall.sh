#!/bin/sh
# Neither enables nor starts the service: the installed configuration has no keyspace yet.
set -e

# refusal says why a daemon that is running might not come back from a restart, or nothing if it would.
refusal() {
	[ "$(systemctl is-active stoker.service)" = active ] || return 0
	# systemd-run reads the secrets just as the service will.
	if ! report=$(systemd-run --quiet --pipe --collect --property=EnvironmentFile=-/etc/stoker/stoker.env \
		/usr/bin/stoker check --offline --config /etc/stoker/config.hcl 2>&1 </dev/null); then
		printf 'the new version refuses its configuration:\n%s\n' "$report"
	elif systemctl show --property=StatusText stoker.service | grep -q 'reload at .* was refused'; then
		echo "its last reload was refused, and \`journalctl -u stoker -p err\` says why."
	fi
}

if [ -d "${DPKG_ROOT:-}/run/systemd/system" ]; then
	systemctl daemon-reload || true
	reason=$(refusal)
	if [ -z "$reason" ]; then
		# After an upgrade, a daemon that is running moves to the new binary.
		systemctl try-restart stoker.service || true
	else
		printf 'Stoker keeps running its old version, since %s\n' "$reason" >&2
		echo "Correct that, and then: systemctl restart stoker" >&2
	fi
fi

# A first install: dpkg names no earlier version, and rpm counts one package.
case "$1:${2:-}" in
configure: | 1:)
	echo "Edit config.hcl and stoker.env in /etc/stoker, then: systemctl enable --now stoker"
	;;
esac
