#!/usr/bin/env bash
# Runs a command on every host of a Cloud TPU slice that already exists. From the repository's root:
#
#     TPU=my-slice ZONE=us-central2-b launch/cloud_tpu.sh \
#       fastflex adapt --dataset shrdlurn --split test --out gs://my-bucket/adapt
#     TPU=my-slice ZONE=us-central2-b launch/cloud_tpu.sh \
#       python launch/table3.py --paper --out gs://my-bucket/table3
#
# Not yet run on a TPU. It sends the last commit, so commit your changes first. A pre-empted slice
# loses its disks, so give an --out in a bucket. Create the slice again, and the same command resumes.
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
  # A stock image's Python is too old, so uv fetches a newer one.
  python3 -m pip install --quiet --upgrade --target .uv uv
  [ -d .venv ] || .uv/bin/uv venv --python 3.12 .venv
  . .venv/bin/activate
  .uv/bin/uv pip install --quiet --editable '.[gcs,hub,tpu]' --constraint requirements.txt
  $(printf '%q ' "$@") --distributed"
