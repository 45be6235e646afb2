"""The benchmarks measure the circuits that they claim to, and judge them rightly."""

from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.testing import assert_allclose

import chart
import contests
import ketjit as kj
import peer_ketjit
import race
import workloads
from results import Result


@pytest.mark.parametrize("family", ["qft", "qv", "rcs", "hea", "brick", "shuffled", "pauli", "diagonal"])
def test_a_workload_is_the_same_built_or_parsed(family):
    workload = workloads.make(f"{family}-8")
    parsed = kj.compile(kj.Circuit.from_qasm(workloads.to_qasm2(workload)), backend="reference")
    assert_allclose(peer_ketjit.prepare(workload, "double", 2, {}).run(), parsed.state(), atol=1e-12)


def test_a_ladder_is_its_pauli_rotation():
    ladder = kj.Circuit(4)
    for gate in workloads.exponential("YZX", [0, 1, 3], 0.7):
        ladder.gate(gate.name, gate.params, gate.qubits)
    rotation = kj.Circuit(4).pauli_rotation(0.7, "Y0 Z1 X3")
    assert_allclose(*(kj.compile(c).state(initial_state=np.eye(16)) for c in (ladder, rotation)), atol=1e-14)


def test_a_wrong_result_is_caught():
    def status(digest):
        rows = [
            {"workload": "hea-2", "peer": peer, "precision": "double", "digest": amplitudes}
            for peer, amplitudes in [("ketjit", digest), ("qulacs", [0.6, 0.8])]
        ]
        race.check(rows)
        return rows[0]["status"]

    assert [status(d) for d in ([0.6j, 0.8j], [0.6, -0.8], [0.6, np.nan])] == ["ok", "MISMATCH", "MISMATCH"]


def test_the_rival_is_the_fastest_peer_that_is_right(monkeypatch):
    fields = ("peer", "precision", "warm_s", "status")
    cases = [("ketjit", "single", 1, "ok"), ("ketjit", "double", 2, "ok"), ("qsim", "single", 5, "ok")]
    cases += [("qulacs", "double", 4, "ok"), ("aer", "double", 1, "MISMATCH")]
    rows = [dict(zip(fields, case, strict=True), workload="hea-4") for case in cases]
    monkeypatch.setattr(race, "race", lambda _: rows)
    results = contests.score(contests.Contest(["qsim", "qulacs", "aer"], {"hea-4": (3, 3)}))
    assert [(r.value, r.rival, r.met) for r in results] == [
        (None, "", False),
        (4, "qulacs", True),
        (2, "qulacs", False),
    ]


def test_the_chart_is_to_scale_and_shows_losses():
    results = [Result("a<b", 10, "x"), Result("c", 100, "x"), Result("d", 0.1, "x"), Result("e", None, "x")]
    root = ElementTree.fromstring(chart.svg({"contest": results}))
    ten, hundred, tenth, _ = [
        (float(r.get("x")), float(r.get("width"))) for r in root.findall("{*}rect")[-4:]
    ]
    assert_allclose([hundred, tenth], [(ten[0], 2 * ten[1]), (ten[0] - ten[1], ten[1])], atol=0.2)
    assert {"a<b", "failed"} <= {text.text for text in root.findall("{*}text")}
