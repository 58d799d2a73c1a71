#!/usr/bin/env bash
# Fine-tunes ByT5-Large on both published sets, and scores the four cells. From the repository's root:
#
#     sbatch launch/byt5_large.slurm [--data FOLDER]
#
# Not yet run on a Slurm cluster, nor at this size. docs/performance.md gives the memory that each of
# the eight devices needs.
#
#SBATCH --job-name=fastflex-byt5-large
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=4
#SBATCH --mem=256G
#SBATCH --time=24:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=TERM@600
set -euo pipefail
source launch/slurm.sh

run .venv/bin/python launch/regset_byt5.py --paper --out "${OUT:-runs/byt5_large}" "$@"
