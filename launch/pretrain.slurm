#!/usr/bin/env bash
# Pre-trains a model of the authors' size on one node's GPUs. From the repository's root:
#
#     sbatch launch/pretrain.slurm [more flags of fastflex pretrain]
#
# Not yet run on a Slurm cluster, nor at this size. With more nodes, OUT must be on a file system
# that they share.
#
#SBATCH --job-name=fastflex-pretrain
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=4
#SBATCH --time=01:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=TERM@120
set -euo pipefail
source launch/slurm.sh

run .venv/bin/fastflex pretrain --width 256 --lstm_layers 2 --conv_layers 5 \
  --dropout 0.5 --learning_rate 0.001 --steps 20000 --out "${OUT:-runs/pretrain}" "$@"
