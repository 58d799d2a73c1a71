#!/usr/bin/env bash
# Adapts to the test speakers on two nodes. From the repository's root:
#
#     sbatch launch/adapt.slurm [more flags of fastflex adapt]
#
# Not yet run on a Slurm cluster. Several processes have been tested on one machine's CPU.
# OUT must be on a file system that all nodes share. If the nodes have no network, run
# `fastflex adapt --dataset shrdlurn ...` once on a login node to fill the cache.
#
#SBATCH --job-name=fastflex-adapt
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --time=02:00:00
#SBATCH --requeue
#SBATCH --signal=TERM@120
set -euo pipefail

# JAX gives each task one GPU. SIGTERM saves, and a requeued or resubmitted job resumes.
srun .venv/bin/fastflex adapt --distributed --dataset shrdlurn --split test \
  --out "${OUT:-runs/adapt}" "$@"
