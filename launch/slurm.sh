#!/usr/bin/env bash
# Runs main.py under Slurm, with a task for each GPU. From the repository's root:
#
#   sbatch [--nodes=4] launch/slurm.sh --config=configs/conll_5shot.py --config.train.batch_size=64
#
# sbatch's own flags override the lines below. Keep the tasks and the GPUs of a node equal: JAX
# gives task n the node's n-th GPU. The job inherits your PATH, and so your virtual environment.
#
#SBATCH --job-name=oada
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=4
#SBATCH --time=02:00:00
#SBATCH --signal=TERM@120
set -euo pipefail

export OADA_CLUSTER=slurm
# From Slurm 22.05, srun does not inherit the CPUs of a task. A task that fails ends the others.
exec srun --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" --kill-on-bad-exit=1 python main.py "$@"
