"""Aer's options. Each is honoured, or is refused, or cannot change what an exact simulator gives."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ketjit import _conversion
from ketjit._conversion import Options
from ketjit.qiskit._expressions import refuse
from ketjit.qiskit._noise import noise_of

# They say how Aer should spread or approximate its work, or what it should log.
_HARMLESS = """
    accept_distributed_results batched_shots_gpu batched_shots_gpu_max_qubits blocking_enable blocking_qubits
    chop_threshold chunk_swap_buffer_qubits cuStateVec_enable enable_truncation executor
    extended_stabilizer_approximation_error extended_stabilizer_metropolis_mixing_time
    extended_stabilizer_norm_estimation_repetitions extended_stabilizer_norm_estimation_samples
    extended_stabilizer_parallel_threshold extended_stabilizer_probabilities_snapshot_samples
    extended_stabilizer_sampling_method fusion_enable fusion_max_qubit fusion_threshold fusion_verbose
    max_job_size max_memory_mb max_parallel_experiments max_parallel_shots max_shot_size mps_lapack
    mps_log_data mps_omp_threads mps_parallel_threshold mps_sample_measure_algorithm mps_swap_direction
    num_threads_per_device runtime_parameter_bind_enable shot_branching_enable shot_branching_sampling_enable
    stabilizer_max_snapshot_probabilities statevector_parallel_threshold statevector_sample_measure_opt
    target_gpus tensor_network_num_sampling_qubits use_cuTensorNet_autotuning validation_threshold
""".split()  # noqa: SIM905

DEFAULTS: dict[str, Any] = {
    "shots": 1024,
    "memory": False,
    "seed_simulator": None,
    "parameter_binds": None,
    "method": "automatic",
    "device": "CPU",
    "precision": "double",
    "max_parallel_threads": None,
    "noise_model": None,
    "zero_threshold": 1e-10,
    "matrix_product_state_max_bond_dimension": None,
    "matrix_product_state_truncation_threshold": 1e-16,
    **dict.fromkeys(_HARMLESS),
}
# They all have the same results. They differ in what `save_state` saves.
METHODS = (
    "automatic",
    "statevector",
    "density_matrix",
    "stabilizer",
    "matrix_product_state",
    "extended_stabilizer",
    "unitary",
    "superop",
    "tensor_network",
)
_BACKENDS = {"CPU": "cpu", "GPU": "cuda"}


def compile_options(settings: Mapping[str, Any], own: Mapping[str, Any]) -> Options:
    """From Aer's options, with those of `ketjit.compile` over them."""
    settings = DEFAULTS | {name: value for name, value in settings.items() if value is not None}
    noise_of(settings["noise_model"])
    if settings["method"] not in METHODS:
        refuse(f"by the method {settings['method']!r}; the methods are {', '.join(METHODS)}")
    if settings["device"] not in _BACKENDS:
        refuse(f"on the device {settings['device']!r}; the devices are {', '.join(_BACKENDS)}")
    truncates = settings["matrix_product_state_max_bond_dimension"] is not None
    if settings["method"] == "matrix_product_state" and (
        truncates or settings["matrix_product_state_truncation_threshold"] > 1e-10
    ):
        refuse("a truncated matrix product state, since its results are exact")
    options = {"precision": settings["precision"], "backend": _BACKENDS[settings["device"]]}
    if (settings["max_parallel_threads"] or 0) > 0:
        options["threads"] = settings["max_parallel_threads"]
    return _conversion.options_for(None, options | dict(own))
