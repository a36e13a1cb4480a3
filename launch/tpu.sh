#!/usr/bin/env bash
# Copies this checkout to every worker of a Cloud TPU VM or slice, installs it, and runs main.py.
#
#   launch/tpu.sh NAME ZONE --config=configs/conll_5shot.py --workdir=gs://BUCKET/RUN
#
# The workers share no disk, and any of them may lead, so the workdir must be in a bucket.
set -euo pipefail

if (($# < 3)) || [[ " ${*:3}" != *" --workdir"[=\ ]*"://"* ]]; then
  echo "usage: launch/tpu.sh NAME ZONE --workdir=gs://BUCKET/RUN [flags of main.py]" >&2
  exit 2
fi
name=$1 zone=$2
shift 2

on_workers() {
  gcloud compute tpus tpu-vm ssh "$name" --zone="$zone" --worker=all --command="$1"
}

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
tar -C "$(dirname "$0")/.." --exclude=__pycache__ -czf "$scratch/oada_jax.tar.gz" \
  main.py configs oada_jax pyproject.toml requirements.txt README.md .python-version
gcloud compute tpus tpu-vm scp "$scratch/oada_jax.tar.gz" "$name:" --zone="$zone" --worker=all

# The images' own Python may be too old, so uv brings one.
# shellcheck disable=SC2016 # It expands on the workers.
on_workers 'set -e
mkdir -p oada_jax_run && cd oada_jax_run
rm -rf configs oada_jax && tar -xzf ../oada_jax.tar.gz
python3 -m pip install --quiet --upgrade --target .tools uv
[ -d .venv ] || .tools/bin/uv venv --quiet --python "$(cat .python-version)" .venv
.tools/bin/uv pip install --quiet --python .venv -r requirements.txt "jax[tpu]" -e ".[gs]"'

# Closing ssh does not signal its command. A signal to any one worker saves and stops them all.
# shellcheck disable=SC2016 # It expands on the workers.
trap 'on_workers '\''kill -TERM "$(cat oada_jax_run/pid)"'\'' || true' INT TERM
on_workers "cd oada_jax_run || exit
OADA_CLUSTER=tpu .venv/bin/python main.py $(printf '%q ' "$@") &
echo \$! > pid
trap 'rm pid' EXIT
wait \$!" &
session=$!
while :; do
  status=0
  wait "$session" || status=$?
  kill -0 "$session" 2>/dev/null || exit "$status"
done
