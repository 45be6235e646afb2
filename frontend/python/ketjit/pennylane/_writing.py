"""Writes a lowering's steps as a circuit."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

import pennylane as qml
from ketjit._builder import UNCONTROLLED, Builder, Controls, plain_name, product_formula
from ketjit.pennylane import _gates
from ketjit.pennylane._channels import CHANNELS
from ketjit.pennylane._gates import GATES
from ketjit.pennylane._lowering import Step, Word


class Writer:
    """Takes one of `scalars` for each of the steps' scalars, and declares a parameter for each array."""

    def __init__(self, builder: Builder, qubits: Mapping[Any, int], scalars: Iterator[Any]) -> None:
        self.builder, self.qubits, self.scalars = builder, qubits, scalars
        self.declared = 0

    def _name(self, owner: str) -> str:
        """The library's errors show it."""
        self.declared += 1
        return plain_name(f"{owner}, array {self.declared} of the circuit")

    def angles(self, owner: str, shape: tuple[int, ...]) -> Sequence[Any]:
        """The next array's elements."""
        return list(self.builder.parameter(self._name(owner), shape).flat)

    def complex_input(self, owner: str, qubits: list[int], is_matrix: bool) -> None:
        """Applies the next array."""
        circuit = self.builder.circuit
        (circuit.matrix_input if is_matrix else circuit.prepare_input)(self._name(owner), qubits)

    def write(self, steps: Iterable[Step]) -> None:
        builder = self.builder
        for step in steps:
            if step[0] == "measure":
                self._measure(self.qubits[step[1][0]], *step[2:])
            elif step[0] in CHANNELS:
                rates = [next(self.scalars) for _ in range(step[2])]
                CHANNELS[step[0]](builder.circuit, *self._targets(step), *rates)
            elif step[0] is qml.PauliError:
                builder.circuit.pauli_channel({step[3]: next(self.scalars)}, self._targets(step))
            elif step[0] in ("kraus", "density"):
                matrices = np.frombuffer(step[2], np.complex128).reshape(-1, *[1 << len(step[1])] * 2)
                if step[0] == "kraus":
                    builder.circuit.kraus(matrices, self._targets(step)[::-1])
                else:
                    builder.prepare_mixed(matrices[0], self._targets(step)[::-1])
            elif step[0] == "read":
                builder.handle.measure(self.qubits[step[1]], step[2])
            elif step[0] == "prepare":
                self.complex_input("StatePrep", self._targets(step)[::-1], is_matrix=False)
            elif step[0] == "template":
                elements = [angle for shape in step[3] for angle in self.angles("a template", shape)]
                Writer(builder, self.qubits, map(elements.__getitem__, step[2])).write(step[1])
            elif step[0] == "if":
                cases = [builder.equals(step[1], case) for case in step[2]] or [builder.constant(0)]
                holds = cases[0]
                for case in cases[1:]:
                    holds = builder.compute("or", holds, case)
                with builder.block("if", holds):
                    self.write(step[3:])
            else:
                self._gate(step)

    def _measure(self, qubit: int, bit: int, resets: bool, postselected: int | None) -> None:
        builder = self.builder
        builder.handle.grow(builder.circuit.num_qubits, bit + 1)
        if postselected is None:
            builder.observe(qubit, bit)
        else:
            builder.circuit.postselect(qubit, postselected)
            builder.store(builder.constant(postselected), bit)
        if resets:
            builder.handle.reset(qubit)

    def _targets(self, step: Step) -> list[int]:
        return [self.qubits[wire] for wire in step[1]]

    def _gate(self, step: Step) -> None:
        builder, controls, inverse = self.builder, UNCONTROLLED, False
        while step[0] in ("adjoint", "control"):
            if step[0] == "control":
                controls = controls.also(self._targets(step), step[2])
            step, inverse = step[-1], inverse != (step[0] == "adjoint")
        kind = step[0]
        if kind == "rotations":
            self._rotations(*step[1:], controls=controls, inverse=inverse)
            return
        targets = self._targets(step)
        if kind == "flips":
            for target in targets:
                builder.gate("x", (), [target], controls)
        elif kind == "bits":
            for target, bit in zip(targets, self.angles("BasisState", (len(targets),)), strict=True):
                builder.gate("rx", [math.pi * bit], [target], controls)
                builder.gate("gphase", [math.pi / 2 * bit], [], controls)
        elif kind in ("unitary", "diagonal"):
            table = np.frombuffer(step[2], np.complex128)
            table = table.reshape(1 << len(targets), -1) if kind == "unitary" else table
            builder.whole(kind, table.conj().T if inverse else table, targets[::-1], controls=controls)
        elif kind == "matrix":
            self._matrix(step[2], targets[::-1], controls, inverse)
        else:
            forms = kind[0](*kind[1:]) if type(kind) is tuple else GATES[kind]
            if inverse:
                forms = [part for form in reversed(forms) for part in _gates.inverted(form)]
            builder.forms(forms, [next(self.scalars) for _ in range(step[2])], targets, controls)

    def _matrix(self, owner: str, qubits: list[int], controls: Controls, inverse: bool) -> None:
        whole, self.builder = self.builder, Builder(len(qubits))
        self.complex_input(owner, list(range(len(qubits))), is_matrix=True)
        gate, self.builder = self.builder.circuit, whole
        whole.circuit.compose(gate.inverse() if inverse else gate, qubits)
        whole.control_last(controls)

    def _rotations(
        self, words: tuple[Word, ...], order: int, steps: int, *, controls: Controls, inverse: bool
    ) -> None:
        angles, sign = self.angles("an exponential", (len(words),)), -1 if inverse else 1
        gates = []
        for term, share in product_formula(len(words), order, sign)[::sign]:
            qubits, letters = [self.qubits[wire] for wire, _ in words[term]], [p for _, p in words[term]]
            angle = angles[term] if share == 1 else share * angles[term]
            gates.append((_gates.pauli_rotation("".join(letters)), [angle], qubits))
        for gate in gates * steps:
            self.builder.forms(*gate, controls)
