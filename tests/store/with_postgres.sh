#!/bin/bash
# with_postgres.sh COMMAND...: runs the command beside a new PostgreSQL server, which
# $RANKD_TEST_DATABASE names.
set -euo pipefail

dir=$(mktemp -d)
"$(dirname "$0")/../rigs/postgres" "$dir" 2>"$dir/log" &
server=$!
trap 'kill -QUIT $server; wait $server || true; rm -rf "$dir"' EXIT
export RANKD_TEST_DATABASE="host=$dir user=rankd dbname=postgres"
until pg_isready --quiet --dbname "$RANKD_TEST_DATABASE"; do
  kill -0 $server || { cat "$dir/log"; exit 1; }
  sleep 0.05
done
"$@"
