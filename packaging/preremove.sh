#!/bin/sh
set -e

# A removal, as dpkg and rpm say it, rather than an upgrade.
case $1 in
remove | 0)
	if [ -d "${DPKG_ROOT:-}/run/systemd/system" ]; then
		systemctl stop stoker.service 'stoker-prewarm@*.service' || true
	fi
	systemctl disable stoker.service >/dev/null 2>&1 || true
	;;
esac
