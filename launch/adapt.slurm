#!/usr/bin/env bash
# Adapts to the test speakers on two nodes. From the repository's root:
#
#     sbatch launch/adapt.slurm [more flags of fastflex adapt]
#
# Not yet run on a Slurm cluster. Several processes have been tested on one machine's CPU.
# OUT must be under gs://, or on a file system that all nodes share.
# If the nodes have no network, run `fastflex adapt --dataset shrdlurn ...` once on a login node.
#
#SBATCH --job-name=fastflex-adapt
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --time=02:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=TERM@120
set -euo pipefail
source launch/slurm.sh

# JAX gives each task one GPU, so keep --ntasks-per-node equal to --gpus-per-node.
run .venv/bin/fastflex adapt --dataset shrdlurn --split test \
  --out "${OUT:-runs/adapt}" "$@"
