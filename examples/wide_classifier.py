"""Trains a 68-qubit circuit to classify 8x8 images by the quadrant in which they are brightest.

Each pixel turns one qubit, and each of 4 readout qubits is coupled by ZZ rotations to the 16 of a quadrant.
The whole state would have 2^68 amplitudes, but the compiler sees four independent pieces of 17 qubits.
"""

import time

import numpy as np
from numpy.typing import NDArray

import ketjit as kj

Array = NDArray[np.float64]

QUADRANTS = np.arange(64).reshape(2, 4, 2, 4).swapaxes(1, 2).reshape(4, 16)
BATCH, RATE, SHARPNESS = 32, 0.01, 6


def classifier() -> kj.Program:
    circuit = kj.Circuit(68)
    pixels, weights = circuit.parameters("pixels", 64), circuit.parameters("weights", (4, 16))
    for qubit, pixel in enumerate(pixels):
        circuit.rx(np.pi * pixel, qubit)
    for readout, (qubits, couplings) in enumerate(zip(QUADRANTS, weights, strict=True), 64):
        circuit.h(readout)
        for qubit, coupling in zip(qubits, couplings, strict=True):
            circuit.rzz(coupling, qubit, readout)
    return kj.compile(circuit, observables=[f"Y{readout}" for readout in range(64, 68)])


def draw_images(rng: np.random.Generator, count: int) -> tuple[Array, NDArray[np.int64]]:
    images, labels = rng.uniform(0, 0.6, (count, 64)), rng.integers(4, size=count)
    images[np.arange(count)[:, None], QUADRANTS[labels]] += 0.4
    return images, labels


def softmax(scores: Array) -> Array:
    odds: Array = np.exp(SHARPNESS * scores)
    odds /= odds.sum(axis=-1, keepdims=True)
    return odds


def train(steps: int = 10) -> float:
    """Returns the accuracy on images that it was not trained on."""
    rng, program = np.random.default_rng(0), classifier()
    weights = rng.normal(0, 0.02, (4, 16))
    for step in range(steps):
        images, labels = draw_images(rng, BATCH)
        inputs, start = {"pixels": images, "weights": weights}, time.perf_counter()
        beliefs = softmax(program.expectation(inputs))
        loss = -np.log(beliefs[np.arange(BATCH), labels]).mean()
        cotangent = SHARPNESS * (beliefs - np.eye(4)[labels]) / BATCH
        weights = weights - RATE * program.vjp(inputs, cotangent, wrt=["weights"])[1]["weights"]
        print(f"step {step}: loss {loss:.3f}, {time.perf_counter() - start:.2f} s")
    images, labels = draw_images(rng, 100)
    return float(
        (program.expectation({"pixels": images, "weights": weights}).argmax(axis=1) == labels).mean()
    )


if __name__ == "__main__":
    print(f"accuracy on new images: {train():.0%}")
