#!/bin/bash
# with_postgres.sh COMMAND...: runs the command beside a new PostgreSQL server, which
# $RANKD_TEST_DATABASE names. The connection is TLS over TCP, as at a site.
set -euo pipefail

dir=$(mktemp -d)
port=$(/usr/bin/python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
"$(dirname "$0")/../rigs/postgres" "$dir" -c listen_addresses=127.0.0.1 -p "$port" 2>"$dir/log" &
server=$!
trap 'kill -QUIT $server; wait $server || true; rm -rf "$dir"' EXIT
export RANKD_TEST_DATABASE="host=127.0.0.1 port=$port sslrootcert=$dir/server.pem user=rankd dbname=postgres"
until pg_isready --quiet --dbname "$RANKD_TEST_DATABASE"; do
  kill -0 $server || { cat "$dir/log"; exit 1; }
  sleep 0.05
done
"$@"
