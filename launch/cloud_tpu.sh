#!/usr/bin/env bash
# Runs a command on every host of a Cloud TPU slice that already exists. From the repository's root:
#
#     TPU=my-slice ZONE=us-central2-b launch/cloud_tpu.sh \
#       fastflex adapt --dataset shrdlurn --split test --out /mnt/shared/adapt
#     TPU=my-slice ZONE=us-central2-b launch/cloud_tpu.sh \
#       python launch/table3.py --paper --out /mnt/shared/table3
#
# Not yet run on a TPU. --out must be on a file system that all hosts mount, with atomic renames
# and file locks, such as Filestore. After a pre-emption, the same command resumes.
set -euo pipefail
: "${TPU:?set TPU to the name of the slice}" "${ZONE:?set ZONE to its zone}"
(($#)) || { echo "usage: $0 COMMAND [flags]" >&2; exit 2; }

scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
git archive --prefix=fastflex/ --output="$scratch/fastflex.tar" HEAD
everywhere=(--zone="$ZONE" --worker=all)

gcloud compute tpus tpu-vm scp "$scratch/fastflex.tar" "$TPU": "${everywhere[@]}"
gcloud compute tpus tpu-vm ssh "$TPU" "${everywhere[@]}" --command="
  set -e
  tar -xf fastflex.tar && cd fastflex
  make install PYTHON=${PYTHON:-python3.11}
  . .venv/bin/activate
  pip install --quiet 'jax[tpu]' --constraint requirements.txt
  $(printf '%q ' "$@") --distributed"
