#!/usr/bin/env bash
# examples/slurm_gate.sh SHARDS FOLDER GATE [FLAGS...]: runs a gate as a Slurm job array, and merges its shards.
#
# Every node must see nofloat, the inputs and FOLDER by the same paths. The report goes to FOLDER/report, and the exit
# status is the gate's. Slurm's own variables, such as SBATCH_PARTITION, choose where it runs.
set -euo pipefail
(($# >= 3)) || { echo "usage: $0 SHARDS FOLDER GATE [FLAGS...]" >&2 && exit 2; }
shards=$1 folder=$2
mkdir -p "$folder/logs"

# The script comes on standard input and the flags as its arguments, so no shell reads them a second time. A job that
# Slurm requeues finds its own shard there, hence --force.
sbatch --wait --array="1-$shards" --cpus-per-task="${THREADS:-1}" --output="${folder//%/%%}/logs/%a.txt" \
  /dev/stdin nofloat gate "${@:3}" --out "$folder/$shards-shards" --force <<'JOB' ||
#!/bin/sh
exec "$@" -t "$SLURM_CPUS_PER_TASK" --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT"
JOB
  { echo "A shard failed: see $folder/logs" >&2 && exit 2; }

nofloat gate merge "$folder/$shards-shards" --out "$folder/report" --force
