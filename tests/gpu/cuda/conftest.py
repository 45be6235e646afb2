import ctypes

import pytest

import card

FIELDS = [
    "memory_bytes",
    "failing_call",
    "samples_blocks",
    "only_counts",
    "stream",
    "calls",
    "launches",
    "stray_work",
    "allocated_bytes",
    "bytes_to_device",
    "bytes_to_host",
    "synchronisations",
    "allocations",
    "pageable_bytes",
    "unfinished",
    "shared_accesses",
    "bank_conflicts",
    "state_bytes",
    "state_lines",
    "state_reach",
]


class Controls(ctypes.Structure):
    """As in tests/gpu/standin/device.h."""

    _fields_ = [(name, ctypes.c_uint64) for name in FIELDS]

    def clear_counts(self):
        for name in set(FIELDS[5:]) - {"allocated_bytes"}:
            setattr(self, name, 0)


@pytest.fixture
def standin():
    if not hasattr(card.driver(), "standin"):
        pytest.skip("this needs the stand-in driver, and the real one is loaded")
    controls = Controls.in_dll(card.driver(), "standin")
    settings = {name: getattr(controls, name) for name in FIELDS[:5]}
    controls.clear_counts()
    yield controls
    for name, value in settings.items():
        setattr(controls, name, value)
