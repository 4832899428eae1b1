#!/bin/sh
# Installs the files beside this script: PREFIX=/usr/local DESTDIR= ./install.sh
# It keeps a configuration that exists, and starts nothing.
set -eu
umask 022

from=$(dirname "$0")
prefix=${PREFIX:-/usr/local}
prefix=${prefix%/}
root=${DESTDIR:-}

# The prefix is written into the units, where other characters have meanings.
case $prefix in
[!/]* | *[!A-Za-z0-9/._+-]*)
	echo "install.sh: PREFIX must be an absolute path of letters, digits and /._+-" >&2
	exit 2
	;;
/usr | /usr/local) etc=/etc/stoker ;;
*) etc=$prefix/etc/stoker ;;
esac

# put MODE FILE TARGET
put() {
	mkdir -p "$root${3%/*}"
	install -m "$1" "$from/$2" "$root$3"
}

put 755 stoker "$prefix/bin/stoker"
put 644 completions/stoker.bash "$prefix/share/bash-completion/completions/stoker"
put 644 completions/stoker.zsh "$prefix/share/zsh/site-functions/_stoker"
put 644 completions/stoker.fish "$prefix/share/fish/vendor_completions.d/stoker.fish"
put 644 alerts.yml "$prefix/share/stoker/alerts.yml"
put 644 dashboard.json "$prefix/share/stoker/dashboard.json"
for file in "$from"/LICENSE*; do
	put 644 "${file##*/}" "$prefix/share/doc/stoker/${file##*/}"
done
[ -e "$root$etc/config.hcl" ] || put 644 config.hcl "$etc/config.hcl"
[ -e "$root$etc/stoker.env" ] || put 600 stoker.env "$etc/stoker.env"

mkdir -p "$root$prefix/lib/systemd/system"
for unit in stoker.service stoker-prewarm@.service; do
	sed -e "s|/etc/stoker/|$etc/|" -e "s|=/usr/bin/stoker |=$prefix/bin/stoker |" \
		"$from/$unit" >"$root$prefix/lib/systemd/system/$unit"
done

echo "Installed $root$prefix/bin/stoker. Edit config.hcl and stoker.env in $root$etc."
