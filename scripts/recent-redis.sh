#!/bin/sh
# Prints the path of a Redis server that has the LRM policies, as 8.8 does.
# If the usual one is older, it installs conda-forge's build in .tools, with micromamba.
set -eu
own=$(cd "$(dirname "$0")/.." && pwd)/.tools/redis

for server in "${STOKER_TEST_REDIS_SERVER:-}" redis-server "$own/bin/redis-server"; do
	if "$server" --version 2>/dev/null | grep -Eq '^Redis server v=(8\.[89]|8\.[1-9][0-9]|9\.|[1-9][0-9]\.)'; then
		command -v "$server"
		exit
	fi
done
if ! command -v micromamba >/dev/null; then
	echo "recent-redis.sh: this needs Redis 8.8 or later; name one in STOKER_TEST_REDIS_SERVER, or install micromamba" >&2
	exit 1
fi
micromamba create -q -y -p "$own" -c conda-forge 'redis-server>=8.8' >&2
echo "$own/bin/redis-server"
