# Sourced by the job files. `run COMMAND...` starts a task of it on each GPU.
#
# Shortly before the time limit, and on a pre-emption, the tasks get SIGTERM, save, and exit with
# status 143. Slurm's --requeue covers only the pre-emption, so this asks for the other.
run() {
  local status=0
  # Since Slurm 22.05, srun does not inherit --cpus-per-task.
  srun --cpus-per-task="$SLURM_CPUS_PER_TASK" "$@" --distributed || status=$?
  if ((status == 143)); then
    scontrol requeue "$SLURM_JOB_ID"
  fi
  return "$status"
}
