"""Plots a surface code's logical error rate against its physical one: threshold.py OUT.svg"""

import sys

import matplotlib.pyplot as plt
import pymatching

import ketjit as kj
import stim

RATES, DISTANCES, SHOTS = (0.002, 0.003, 0.005, 0.008, 0.012), (3, 5, 7), 20_000
FAULTS = "after_clifford_depolarization", "before_measure_flip_probability", "after_reset_flip_probability"


def logical_error_rate(distance: int, rate: float) -> float:
    code = stim.Circuit.generated(
        "surface_code:rotated_memory_z", distance=distance, rounds=distance, **dict.fromkeys(FAULTS, rate)
    )
    events, flips = kj.compile(kj.Circuit.from_stim(str(code))).sample_detectors(shots=SHOTS, seed=1)
    decoder = pymatching.Matching(code.detector_error_model(decompose_errors=True))
    return float((decoder.decode_batch(events) != flips).mean())


if __name__ == "__main__":
    plt.rcParams["svg.fonttype"] = "none"
    _, axes = plt.subplots(figsize=(6, 3.6), layout="constrained")
    for distance in DISTANCES:
        failures = [logical_error_rate(distance, rate) for rate in RATES]
        axes.loglog(RATES, failures, "o-", label=f"distance {distance}")
        print(distance, *failures)
    axes.set(xlabel="physical error rate", ylabel="logical error rate")
    axes.legend()
    plt.savefig(sys.argv[1], metadata={"Date": None})
