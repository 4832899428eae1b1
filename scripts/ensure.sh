#!/bin/sh
# Installs the named tools if they are missing: scripts/ensure.sh redis mysql cc
# It never sets up or starts a system service.
set -euf

# describe TOOL sets the programs of which any one will do, the variable that
# names another, and the packages. To add a tool, add a row.
describe() {
	override='' probe=''
	case $1 in
	redis)
		programs='redis-server valkey-server' override=${STOKER_TEST_REDIS_SERVER:-}
		apt=redis-tools brew=redis
		;;
	mysql)
		programs='mariadbd mysqld /usr/sbin/mariadbd /usr/sbin/mysqld' override=${STOKER_TEST_MYSQL_SERVER:-}
		# The core packages have no service. Ubuntu 22.04 puts the version in their names.
		apt='^mariadb-(server|client)-core(-10.6)?$' brew=mariadb
		;;
	postgres)
		programs="postgres $(find /usr/lib/postgresql -name postgres -type f 2>/dev/null || true)" override=${STOKER_TEST_POSTGRES_SERVER:-}
		apt=postgresql brew=postgresql
		;;
	pgbouncer)
		programs='pgbouncer /usr/sbin/pgbouncer' override=${STOKER_TEST_PGBOUNCER:-}
		apt='libevent-2.1-7 ^libc-?ares2$' brew=pgbouncer
		;;
	cc)
		programs='gcc clang' apt='gcc libc6-dev' brew=gcc
		;;
	shellcheck)
		programs=shellcheck apt=shellcheck brew=shellcheck
		;;
	java)
		programs=javac apt=default-jdk-headless brew=openjdk
		;;
	maven)
		programs=mvn apt=maven brew=maven
		;;
	python)
		# Debian's python3 can be there without the means to make a virtual environment.
		programs=python3 apt='python3 python3-venv' brew=python probe='import ensurepip'
		;;
	chromium)
		programs='chromium chromium-browser google-chrome' apt=chromium brew=chromium
		;;
	promtool)
		programs=promtool apt=promtool brew=prometheus
		;;
	systemd)
		programs=systemd-analyze apt=systemd brew=systemd
		;;
	qemu)
		programs=qemu-system-x86_64 apt=qemu-system-x86 brew=qemu
		;;
	mke2fs)
		programs=mke2fs apt=e2fsprogs brew=e2fsprogs
		;;
	dpkg | rpm | mmdebstrap)
		programs=$1 apt=$1 brew=$1
		;;
	*) fail "unknown tool '$1'" ;;
	esac
}

fail() {
	echo "ensure.sh: $*" >&2
	exit 1
}

have() {
	for program; do
		if command -v "$program" >/dev/null; then return 0; fi
	done
	return 1
}

present() {
	if [ -n "$override" ]; then
		have "$override" || fail "$override, named by a STOKER_TEST_ variable, does not exist"
	elif [ -n "$probe" ]; then
		"$programs" -c "$probe" 2>/dev/null
	else
		# shellcheck disable=SC2086 # a list of words
		have $programs
	fi
}

as_root() {
	if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo "$@"; fi
}

# unpack PACKAGE PATH installs one program of a package, and so none of its services.
unpack() {
	unpacked=$(mktemp -d)
	(cd "$unpacked" && apt-get download -qq "$1" && find . -name '*.deb' -exec dpkg-deb -x {} . \;)
	as_root install "$unpacked/$2" /usr/local/bin/
	rm -r "$unpacked"
}

install_with_apt() {
	if [ -z "$updated" ]; then
		# One broken third-party source should not stop the install.
		as_root apt-get update -qq || echo "ensure.sh: going on with the package lists at hand" >&2
		updated=yes
	fi
	if [ "$1" = promtool ] && ! apt-cache show promtool 2>/dev/null | grep -q .; then
		# Older releases have it in the package of the server, which installing would start.
		unpack prometheus usr/bin/promtool
		return
	fi
	if [ "$1" = postgres ]; then
		# Otherwise the package makes a database, and starts a server on it.
		no_cluster=/etc/postgresql-common/createcluster.d/stoker.conf
		as_root mkdir -p "${no_cluster%/*}"
		echo 'create_main_cluster = false' | as_root tee "$no_cluster" >/dev/null
		trap 'as_root rm -f "$no_cluster"' EXIT
	fi
	# --no-remove: fail rather than replace a MySQL client that is in use.
	# shellcheck disable=SC2086 # a list of words
	as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends --no-remove $apt ||
		fail "apt-get could not install $1; install one of these yourself: $programs"
	if [ "$1" = pgbouncer ]; then unpack pgbouncer usr/sbin/pgbouncer; fi
	if [ "$1" = redis ]; then
		# The server is in redis-tools under another name. The redis-server
		# package adds this same link, but also a running service.
		as_root ln -s /usr/bin/redis-check-rdb /usr/local/bin/redis-server
	fi
}

[ $# -gt 0 ] || fail "usage: ensure.sh TOOL..."
updated=
for tool; do
	describe "$tool"
	if present; then continue; fi
	if have apt-get && { [ "$(id -u)" -eq 0 ] || have sudo; }; then
		echo "Installing $tool with apt-get"
		install_with_apt "$tool"
	elif have brew; then
		echo "Installing $tool with Homebrew"
		brew install "$brew"
	else
		fail "$tool is missing; install one of these and put it on PATH: $programs"
	fi
	describe "$tool" # which may now find its programs
	present || fail "$tool was installed, but none of these is on PATH: $programs"
done
