#!/bin/sh
# Prints the path of a Redis server that has CLIENT NO-TOUCH, which came with 7.2.
# If the usual one is older, it installs conda-forge's build in .tools, with micromamba.
set -eu
own=$(cd "$(dirname "$0")/.." && pwd)/.tools/redis

for server in "${STOKER_TEST_REDIS_SERVER:-}" redis-server valkey-server "$own/bin/redis-server"; do
	if "$server" --version 2>/dev/null | grep -Eq ' v=(7\.[2-9]|[89]\.|[1-9][0-9]\.)'; then
		command -v "$server"
		exit
	fi
done
if ! command -v micromamba >/dev/null; then
	echo "recent-redis.sh: this needs Redis 7.2 or later; name one in STOKER_TEST_REDIS_SERVER, or install micromamba" >&2
	exit 1
fi
micromamba create -q -y -p "$own" -c conda-forge 'redis-server>=7.2' >&2
echo "$own/bin/redis-server"
