#!/usr/bin/env bash
# Runs main.py as N processes on this machine, joined over loopback.
#
#   launch/local.sh 2 --config=configs/conll_5shot.py
#
# Each process takes one GPU, or JAX_NUM_CPU_DEVICES simulated devices on a CPU.
set -euo pipefail

if [[ ! "${1:-}" =~ ^[1-9][0-9]*$ ]]; then
  echo "usage: launch/local.sh N [flags of main.py]" >&2
  exit 2
fi
count=$1
shift

port=$(python -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
export OADA_CLUSTER="127.0.0.1:$port" OADA_PROCESS_COUNT=$count

workers=()
for ((id = 0; id < count; id++)); do
  OADA_PROCESS_ID=$id JAX_LOCAL_DEVICE_IDS=$id python "$(dirname "$0")/../main.py" "$@" &
  workers+=($!)
done
trap 'kill -TERM "${workers[@]}" 2>/dev/null || true' INT TERM

# A signal ends `wait` early, while the workers are still saving.
result=0
for worker in "${workers[@]}"; do
  while :; do
    status=0
    wait "$worker" || status=$?
    kill -0 "$worker" 2>/dev/null || break
  done
  ((result)) || result=$status
done
exit "$result"
