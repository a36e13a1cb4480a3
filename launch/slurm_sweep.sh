#!/usr/bin/env bash
# Submits a sweep as a Slurm array with a GPU for each cell, and then a job that writes its tables.
# From the repository's root, with the arguments of `python -m launch.sweep`:
#
#   launch/slurm_sweep.sh configs/conll_5shot.py --vary data.k 5 10 --out workdirs/shots
#
# Choose a partition, an account or a time with SBATCH_PARTITION, SBATCH_ACCOUNT, SBATCH_TIMELIMIT.
set -euo pipefail

if [[ "${1:-}" == --in-job ]]; then
  shift
  exec python -m launch.sweep "$@" ${SLURM_ARRAY_TASK_ID:+--cell "$SLURM_ARRAY_TASK_ID"}
fi

cells=$(python -m launch.sweep "$@" --unfinished)
after=()
if [[ -n "$cells" ]]; then
  job=$(sbatch --parsable --job-name=oada-sweep --array="$cells" --gpus=1 --cpus-per-task=4 \
    --signal=B:TERM@120 "$0" --in-job "$@")
  after=(--dependency="afterany:${job%%;*}")
fi
sbatch --job-name=oada-tables ${after[@]+"${after[@]}"} "$0" --in-job "$@" --tables-only
