#!/bin/sh
# Prints the path of an Oracle MySQL server, 8.4 or later.
# If the usual one is another, it installs conda-forge's build in .tools, with micromamba.
set -eu
own=$(cd "$(dirname "$0")/.." && pwd)/.tools/mysql

for server in "${STOKER_TEST_MYSQL_SERVER:-}" mysqld "$own/bin/mysqld"; do
	if "$server" --no-defaults --version 2>/dev/null | grep -v MariaDB | grep -Eq ' Ver (8\.4|9|[1-9][0-9])\.'; then
		command -v "$server"
		exit
	fi
done
if ! command -v micromamba >/dev/null; then
	echo "oracle-mysql.sh: this needs Oracle MySQL 8.4 or later; name one in STOKER_TEST_MYSQL_SERVER, or install micromamba" >&2
	exit 1
fi
micromamba create -q -y -p "$own" -c conda-forge 'mysql-server=9.6' >&2
echo "$own/bin/mysqld"
