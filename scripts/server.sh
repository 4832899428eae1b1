#!/bin/sh
# Prints the path of a server that some tests need: scripts/server.sh redis|mysql|postgres
# If the usual one will not do, it installs conda-forge's build in .tools, with micromamba.
set -eu

case ${1:-} in
redis) # with the LRM policies
	wanted='Redis 8.8 or later' program=redis-server package='redis-server>=8.8'
	variable=STOKER_TEST_REDIS_SERVER named=${STOKER_TEST_REDIS_SERVER:-}
	fits() { "$1" --version | grep -Eq '^Redis server v=(8\.[89]|8\.[1-9][0-9]|9\.|[1-9][0-9]\.)'; }
	;;
mysql)
	wanted='Oracle MySQL 8.4 or later' program=mysqld package='mysql-server=9.6'
	variable=STOKER_TEST_MYSQL_SERVER named=${STOKER_TEST_MYSQL_SERVER:-}
	fits() { "$1" --no-defaults --version | grep -v MariaDB | grep -Eq ' Ver (8\.4|9|[1-9][0-9])\.'; }
	;;
postgres)
	wanted='PostgreSQL 18 or later' program=postgres package='postgresql=18'
	variable=STOKER_TEST_POSTGRES_SERVER named=${STOKER_TEST_POSTGRES_SERVER:-}
	fits() { "$1" --version | grep -Eq '^postgres \(PostgreSQL\) (1[89]|[2-9][0-9])'; }
	;;
*)
	echo "usage: server.sh redis|mysql|postgres" >&2
	exit 2
	;;
esac
own=$(cd "$(dirname "$0")/.." && pwd -P)/.tools/$1

# is_open FOLDER reports whether every user may enter a folder, if it exists, and all those above it.
is_open() {
	[ ! -d "$1" ] || [ -n "$(find -H "$1" -prune -perm -001)" ] || return 1
	[ "$1" = / ] || is_open "$(dirname "$1")"
}

# Root's tests run PostgreSQL as the user nobody, who cannot reach a checkout in /root.
if [ "$1" = postgres ] && [ "$(id -u)" = 0 ]; then
	umask 022
	is_open "$own" || own=/var/cache/stoker-tests/postgres
fi

for server in "$named" "$program" "$own/bin/$program"; do
	if fits "$server" 2>/dev/null; then
		command -v "$server"
		exit
	fi
done
if ! command -v micromamba >/dev/null; then
	echo "server.sh: this needs $wanted; name one in $variable, or install micromamba" >&2
	exit 1
fi
micromamba create -q -y -p "$own" -c conda-forge "$package" >&2
echo "$own/bin/$program"
