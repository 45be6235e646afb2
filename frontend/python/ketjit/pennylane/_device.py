"""The devices."""

from __future__ import annotations

import dataclasses
import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from pennylane.devices import ExecutionConfig
from pennylane.devices.modifiers import simulator_tracking, single_tape_support
from pennylane.exceptions import DeviceError
from pennylane.math import Interface

import pennylane as qml
from ketjit import _conversion
from ketjit.pennylane import _tensors
from ketjit.pennylane._lowering import NAME
from ketjit.pennylane._prepare import prepare
from ketjit.pennylane._products import Products
from ketjit.pennylane._simulate import Simulation, pack

# Our backpropagation is the adjoint method, so these all mean it.
_METHODS = ("best", "backprop", "adjoint", "device")
# The options of default.qubit and Lightning that say only how to spread the work.
_HARMLESS = ("max_workers", "batch_obs")


@functools.cache
def _compiler_disabled(function: Callable[..., Any]) -> Any:
    return sys.modules["torch"].compiler.disable(function)


def _hidden_from_dynamo(function: Callable[..., Any]) -> Callable[..., Any]:
    """torch.compile would trace into our caches and our extension. It runs the function as it is instead."""

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        hidden = _compiler_disabled(function) if "torch._dynamo" in sys.modules else function
        return hidden(*arguments, **keywords)

    return call


_prepare = qml.transform(_hidden_from_dynamo(prepare))


def _in_framework(result: Any, interface: Any) -> Any:
    """A result that no tensor went into."""
    if isinstance(result, tuple):
        return tuple([_in_framework(part, interface) for part in result])
    return qml.math.asarray(result, like=interface.get_like()) if _tensors.is_plain(result) else result


def _sample_when_run(simulate: Callable[[Any, Any], Any], tape: Any, key: Any, wires: int) -> Any:
    """Under `jax.jit`, where the key or the data have no values yet. `simulate` takes a tape and a seed."""
    import jax

    def describe(measurement: Any, shots: int) -> Any:
        if isinstance(measurement, qml.measurements.CountsMP):
            raise DeviceError(f"qml.counts has no fixed shape, so it cannot be jitted on {NAME}.")
        shape = (*([tape.batch_size] if tape.batch_size else []), *measurement.shape(shots, wires))
        return jax.ShapeDtypeStruct(shape, jax.numpy.result_type(measurement.numeric_type))

    entries = [pack([describe(m, shots) for m in tape.measurements]) for shots in tape.shots]
    kinds = tuple(entries) if tape.shots.has_partitioned_shots else entries[0]

    def run(seed: Any, data: list[Any]) -> Any:
        bound = tape.bind_new_parameters(list(map(np.asarray, data)), range(len(data)))
        results = simulate(bound, np.asarray(seed))
        return jax.tree.map(
            lambda kind, found: np.asarray(found, kind.dtype).reshape(kind.shape), kinds, results
        )

    data = jax.lax.stop_gradient(tape.get_parameters(trainable_only=False))
    return jax.pure_callback(run, kinds, key, data, vmap_method="sequential")


@simulator_tracking
@single_tape_support
class Device(qml.devices.Device):  # type: ignore[misc]
    """The device that `qml.device("ketjit.qubit")` makes.

    `seed` is anything that `numpy.random.default_rng` takes, a key of JAX's, or "global" to draw one from
    NumPy's global generator. `c_dtype` is complex128 or complex64. `options` are those of `ketjit.compile`.
    """

    __module__ = "ketjit.pennylane"
    name = NAME
    _is_mixed = False

    def __init__(
        self,
        wires: Any = None,
        shots: Any = None,
        *,
        seed: Any = "global",
        c_dtype: Any = np.complex128,
        **options: Any,
    ) -> None:
        super().__init__(wires=wires, shots=shots)
        own = {name: value for name, value in options.items() if name not in _HARMLESS}
        self._options = _conversion.options_for(c_dtype, own)
        if isinstance(seed, str) and seed == "global":
            seed = np.random.randint(0, 10**7)  # as default.qubit draws it, so a script's later draws stay
        self._key = seed if qml.math.get_interface(seed) == "jax" else None
        self._generator = np.random.default_rng(seed if self._key is None else None)
        self._debugger: Any = None  # qml.snapshots sets it.

    def supports_derivatives(self, execution_config: Any = None, circuit: Any = None) -> bool:
        if execution_config is None:
            return True
        return execution_config.gradient_method in _METHODS and not (circuit is not None and circuit.shots)

    supports_vjp = supports_jvp = supports_derivatives

    def setup_execution_config(self, config: Any = None, circuit: Any = None) -> Any:
        config = config or ExecutionConfig()
        for option in config.device_options:
            if option not in _HARMLESS:
                raise DeviceError(f"device option {option} not present on {self}")
        if config.gradient_method in _METHODS:
            if config.gradient_method == "backprop" and config.use_device_gradient:
                return config
            return dataclasses.replace(config, gradient_method="backprop", use_device_gradient=True)
        if self._key is not None and config.interface is Interface.JAX_JIT and config.derivative_order == 1:
            # The key may be a tracer, which PennyLane's callback could not reach.
            return dataclasses.replace(config, convert_to_numpy=False)
        return config

    def preprocess_transforms(self, execution_config: Any = None) -> Any:
        pipeline = qml.CompilePipeline()
        pipeline.add_transform(_prepare, device=self)
        return pipeline

    def _simulate(self, config: Any, tape: Any, seed: Any = None) -> Any:
        generator = self._generator if seed is None else np.random.default_rng(seed)
        mode = None if config is None else config.mcm_config.postselect_mode
        snapshots = None if self._debugger is None else self._debugger.snapshots
        return Simulation(self.wires, self._options, generator, mode, snapshots)(tape)

    def _sample(self, config: Any, tape: Any, place: int) -> Any:
        """A key, unlike a generator, gives the same shots at every execution."""
        data = tape.get_parameters(trainable_only=False)
        if self._key is None:
            if all(map(_tensors.is_plain, data)):
                return self._simulate(config, tape)
            seed = np.array(self._generator.integers(2**32, size=2), np.uint32)
        else:
            import jax

            seed = jax.random.key_data(jax.random.fold_in(self._key, place))
        values = [item if hasattr(item, "toarray") else _tensors.peek(item) for item in (seed, *data)]
        if any(value is None for value in values):
            wires = len(self.wires or tape.wires)
            return _sample_when_run(functools.partial(self._simulate, config), tape, seed, wires)
        return self._simulate(config, tape.bind_new_parameters(values[1:], range(len(data))), values[0])

    @_hidden_from_dynamo
    def execute(self, circuits: Any, execution_config: Any = None) -> Any:
        config = execution_config
        results = tuple(
            self._sample(config, tape, place) if tape.shots else self._simulate(config, tape)
            for place, tape in enumerate(circuits)
        )
        if config is None or config.gradient_method != "backprop" or config.interface is Interface.NUMPY:
            return results
        return _in_framework(results, config.interface)

    def _products(self, circuits: Sequence[Any]) -> list[Products]:
        def execute(tape: Any) -> Any:
            (prepared,), _ = prepare(tape, self)
            return self._simulate(None, prepared)

        return [Products(tape, execute) for tape in circuits]

    def execute_and_compute_derivatives(self, circuits: Any, execution_config: Any = None) -> Any:
        each = self._products(circuits)
        return tuple(p.values for p in each), tuple(p.jacobian() for p in each)

    def execute_and_compute_vjp(self, circuits: Any, cotangents: Any, execution_config: Any = None) -> Any:
        each = self._products(circuits)
        return tuple(p.values for p in each), tuple(map(Products.vjp, each, cotangents))

    def execute_and_compute_jvp(self, circuits: Any, tangents: Any, execution_config: Any = None) -> Any:
        each = self._products(circuits)
        return tuple(p.values for p in each), tuple(map(Products.jvp, each, tangents))

    def compute_derivatives(self, circuits: Any, execution_config: Any = None) -> Any:
        return tuple(map(Products.jacobian, self._products(circuits)))

    def compute_vjp(self, circuits: Any, cotangents: Any, execution_config: Any = None) -> Any:
        return tuple(map(Products.vjp, self._products(circuits), cotangents))

    def compute_jvp(self, circuits: Any, tangents: Any, execution_config: Any = None) -> Any:
        return tuple(map(Products.jvp, self._products(circuits), tangents))


class MixedDevice(Device):
    """`qml.device("ketjit.mixed")`, whose `qml.state()` is a density matrix."""

    __module__ = "ketjit.pennylane"
    name = "ketjit.mixed"
    _is_mixed = True
