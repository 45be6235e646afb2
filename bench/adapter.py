"""What race.py expects of a peer_*.py module, and what the modules share."""

from collections.abc import Callable, Sequence
from math import pi
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from workloads import Workload

Precision = Literal["single", "double"]
Setting = dict[str, Any]


class Case(NamedTuple):
    """`run` is timed. `digest` is not: it turns run's result into the numbers compared.

    Those are, by task: the amplitudes at `probes`; [value]; [value, *gradient];
    [*outputs row by row, *gradient]. For grad and batch, `run` includes handing the
    angles to the peer, as a training step must.
    """

    run: Callable[[], Any]
    digest: Callable[[Any], ArrayLike] = np.asarray


class Adapter(Protocol):
    VERSION: str
    PRECISIONS: Sequence[Precision]

    def settings(self, w: Workload) -> list[Setting]:
        """Settings worth sweeping, the likeliest best first; none if `w` is unsupported."""

    def prepare(self, w: Workload, precision: Precision, threads: int, s: Setting) -> Case:
        """Builds the peer's native circuit."""


def shifted(angles: Sequence[float]) -> NDArray[np.float64]:
    """Rows of angles for the parameter-shift rule: unshifted, each one up, each one down."""
    step = pi / 2 * np.eye(len(angles))
    return np.asarray(np.vstack([np.zeros(len(angles)), step, -step]) + angles)


def shift_gradient(values: ArrayLike) -> NDArray[np.float64]:
    """[value, *gradient] from the expectations at `shifted`."""
    v = np.asarray(values, dtype=float)
    up, down = v[1:].reshape(2, -1)
    return np.concatenate([v[:1], (up - down) / 2])
