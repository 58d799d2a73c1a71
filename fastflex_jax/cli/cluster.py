"""Joining a job on several hosts: its flags, and which devices each of its processes takes."""

import os
import re
from typing import Any

import jax
from absl import flags

from fastflex_jax.errors import InputError, require_range
from fastflex_jax.system import extras, hosts


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_bool(
        "distributed",
        False,
        "Join a job on several hosts that Slurm, MPI or Cloud TPU started.",
        flag_values=values,
    )
    flags.DEFINE_string(
        "coordinator", None, "Join a job by hand: process 0's HOST:PORT.", flag_values=values
    )
    flags.DEFINE_integer("process_count", None, "With --coordinator.", flag_values=values)
    flags.DEFINE_integer("process_id", None, "With --coordinator, from 0.", flag_values=values)


def join(values: flags.FlagValues) -> None:
    """Does nothing unless the flags ask for a job."""
    # JAX's own service would take SIGTERM for itself.
    jax.config.update("jax_enable_preemption_service", False)
    if values.coordinator:
        _join_by_hand(values.coordinator, values.process_count, values.process_id)
    elif values.process_count is not None or values.process_id is not None:
        raise InputError("--process_count and --process_id need --coordinator")
    elif values.distributed:
        _join_launched_job()
    else:
        return
    # Hosts must first use their devices at about the same time, so do it before any download.
    hosts.wait_for_all()


def _join_launched_job() -> None:
    options: dict[str, Any] = {}
    # Open MPI 5 no longer tells its processes where the first one is, so they must ask through MPI.
    if "OMPI_COMM_WORLD_SIZE" in os.environ and "OMPI_MCA_orte_hnp_uri" not in os.environ:
        extras.require("mpi4py", "mpi")
        options["cluster_detection_method"] = "mpi4py"
    try:
        jax.distributed.initialize(**options)
    except ValueError as error:
        raise InputError(f"--distributed found no cluster; use --coordinator ({error})") from None


def _join_by_hand(coordinator: str, count: int, number: int) -> None:
    require_range("--process_count", count, 1, 10**6)
    require_range("--process_id", number, 0, count - 1)
    # A machine's own name often resolves to loopback, where other hosts could not reach it.
    is_local = re.fullmatch(r"(localhost|127\.[\d.]+|\[::1\]):\d+", coordinator)
    jax.distributed.initialize(
        coordinator,
        count,
        number,
        local_device_ids=_own_gpu(*((number, count) if is_local else _place_on_this_node(count))),
        coordinator_bind_address=coordinator if is_local else None,
        cluster_detection_method="deactivate",
    )


def _place_on_this_node(processes: int) -> tuple[int, int]:
    """This process's number among those of its node, and their count, as a launcher states them."""
    env = os.environ
    for number, count in (
        ("OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"),
        ("MPI_LOCALRANKID", "MPI_LOCALNRANKS"),
        ("LOCAL_RANK", "LOCAL_WORLD_SIZE"),
    ):
        if number in env and count in env:
            return int(env[number]), int(env[count])
    if "SLURM_LOCALID" in env and "SLURM_STEP_NUM_NODES" in env:
        return int(env["SLURM_LOCALID"]), -(-processes // int(env["SLURM_STEP_NUM_NODES"]))
    return 0, 1


def _own_gpu(number: int, count: int) -> list[int] | None:
    """Processes that share a node take a GPU each, unless they were already given their own."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    is_divided = "JAX_LOCAL_DEVICE_IDS" in os.environ or (
        visible and visible.count(",") + 1 < count
    )
    return None if count == 1 or is_divided else [number]
