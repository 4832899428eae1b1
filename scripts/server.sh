#!/bin/sh
# Prints the path of a server that some tests need: scripts/server.sh redis|mysql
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
*)
	echo "usage: server.sh redis|mysql" >&2
	exit 2
	;;
esac
own=$(cd "$(dirname "$0")/.." && pwd)/.tools/$1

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
