#!/usr/bin/env bash
# Runs a command in a network namespace of its own, in which it may make more without touching the
# machine's. Exits with 77 where that cannot be done.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

for as_root in "" "--user --map-root-user"; do
  read -ra enter <<<"unshare $as_root --net"
  if "${enter[@]}" sh -c 'ip link add t0 type bridge && ip link add t1 type veth peer name t2' 2>/dev/null; then
    STAGEWISE_OWN_NETWORK=1 exec "${enter[@]}" sh -c 'ip link set lo up && exec "$@"' sh "$@"
  fi
done
echo "skipped: network namespaces cannot be made here, so partitions and slow links are not tried" >&2
exit 77
