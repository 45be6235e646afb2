"""A method for each built-in gate, written out so that editors and type checkers see it."""

from __future__ import annotations

from typing import Self

from ketjit import _native

AngleLike = float | _native.Angle


class Gates:
    """Angles come first, then qubits. Each gate has Qiskit's matrix, global phase included."""

    __slots__ = ("_handle",)
    _handle: _native.Circuit

    def id(self, qubit: int) -> Self:
        """The identity."""
        self._handle.gate("id", 0, qubit)
        return self

    def x(self, qubit: int) -> Self:
        """Pauli X."""
        self._handle.gate("x", 0, qubit)
        return self

    def y(self, qubit: int) -> Self:
        """Pauli Y."""
        self._handle.gate("y", 0, qubit)
        return self

    def z(self, qubit: int) -> Self:
        """Pauli Z."""
        self._handle.gate("z", 0, qubit)
        return self

    def h(self, qubit: int) -> Self:
        """Hadamard."""
        self._handle.gate("h", 0, qubit)
        return self

    def s(self, qubit: int) -> Self:
        """diag(1, i)."""
        self._handle.gate("s", 0, qubit)
        return self

    def sdg(self, qubit: int) -> Self:
        """diag(1, -i)."""
        self._handle.gate("sdg", 0, qubit)
        return self

    def t(self, qubit: int) -> Self:
        """diag(1, exp(i pi / 4))."""
        self._handle.gate("t", 0, qubit)
        return self

    def tdg(self, qubit: int) -> Self:
        """diag(1, exp(-i pi / 4))."""
        self._handle.gate("tdg", 0, qubit)
        return self

    def sx(self, qubit: int) -> Self:
        """The square root of X."""
        self._handle.gate("sx", 0, qubit)
        return self

    def sxdg(self, qubit: int) -> Self:
        """The inverse of sx."""
        self._handle.gate("sxdg", 0, qubit)
        return self

    def rx(self, theta: AngleLike, qubit: int) -> Self:
        """exp(-i theta X / 2)."""
        self._handle.gate("rx", 1, theta, qubit)
        return self

    def ry(self, theta: AngleLike, qubit: int) -> Self:
        """exp(-i theta Y / 2)."""
        self._handle.gate("ry", 1, theta, qubit)
        return self

    def rz(self, theta: AngleLike, qubit: int) -> Self:
        """exp(-i theta Z / 2)."""
        self._handle.gate("rz", 1, theta, qubit)
        return self

    def p(self, lam: AngleLike, qubit: int) -> Self:
        """diag(1, exp(i lam))."""
        self._handle.gate("p", 1, lam, qubit)
        return self

    def r(self, theta: AngleLike, phi: AngleLike, qubit: int) -> Self:
        """exp(-i theta (X cos phi + Y sin phi) / 2)."""
        self._handle.gate("r", 2, theta, phi, qubit)
        return self

    def u(self, theta: AngleLike, phi: AngleLike, lam: AngleLike, qubit: int) -> Self:
        """p(lam), then ry(theta), then p(phi)."""
        self._handle.gate("u", 3, theta, phi, lam, qubit)
        return self

    def u0(self, duration: AngleLike, qubit: int) -> Self:
        """The identity."""
        self._handle.gate("u0", 1, duration, qubit)
        return self

    def u1(self, lam: AngleLike, qubit: int) -> Self:
        """The same as p."""
        self._handle.gate("u1", 1, lam, qubit)
        return self

    def u2(self, phi: AngleLike, lam: AngleLike, qubit: int) -> Self:
        """u(pi / 2, phi, lam)."""
        self._handle.gate("u2", 2, phi, lam, qubit)
        return self

    def u3(self, theta: AngleLike, phi: AngleLike, lam: AngleLike, qubit: int) -> Self:
        """The same as u."""
        self._handle.gate("u3", 3, theta, phi, lam, qubit)
        return self

    def cx(self, control: int, target: int) -> Self:
        """Controlled x."""
        self._handle.gate("cx", 0, control, target)
        return self

    def cy(self, control: int, target: int) -> Self:
        """Controlled y."""
        self._handle.gate("cy", 0, control, target)
        return self

    def cz(self, control: int, target: int) -> Self:
        """Controlled z."""
        self._handle.gate("cz", 0, control, target)
        return self

    def ch(self, control: int, target: int) -> Self:
        """Controlled h."""
        self._handle.gate("ch", 0, control, target)
        return self

    def cs(self, control: int, target: int) -> Self:
        """Controlled s."""
        self._handle.gate("cs", 0, control, target)
        return self

    def csdg(self, control: int, target: int) -> Self:
        """Controlled sdg."""
        self._handle.gate("csdg", 0, control, target)
        return self

    def csx(self, control: int, target: int) -> Self:
        """Controlled sx."""
        self._handle.gate("csx", 0, control, target)
        return self

    def crx(self, theta: AngleLike, control: int, target: int) -> Self:
        """Controlled rx."""
        self._handle.gate("crx", 1, theta, control, target)
        return self

    def cry(self, theta: AngleLike, control: int, target: int) -> Self:
        """Controlled ry."""
        self._handle.gate("cry", 1, theta, control, target)
        return self

    def crz(self, theta: AngleLike, control: int, target: int) -> Self:
        """Controlled rz."""
        self._handle.gate("crz", 1, theta, control, target)
        return self

    def cp(self, lam: AngleLike, control: int, target: int) -> Self:
        """Controlled p."""
        self._handle.gate("cp", 1, lam, control, target)
        return self

    def cu(
        self, theta: AngleLike, phi: AngleLike, lam: AngleLike, gamma: AngleLike, control: int, target: int
    ) -> Self:
        """Controlled exp(i gamma) u."""
        self._handle.gate("cu", 4, theta, phi, lam, gamma, control, target)
        return self

    def cu1(self, lam: AngleLike, control: int, target: int) -> Self:
        """The same as cp."""
        self._handle.gate("cu1", 1, lam, control, target)
        return self

    def cu3(self, theta: AngleLike, phi: AngleLike, lam: AngleLike, control: int, target: int) -> Self:
        """Controlled u."""
        self._handle.gate("cu3", 3, theta, phi, lam, control, target)
        return self

    def swap(self, first: int, second: int) -> Self:
        """Exchanges two qubits."""
        self._handle.gate("swap", 0, first, second)
        return self

    def iswap(self, first: int, second: int) -> Self:
        """exp(i pi (XX + YY) / 4)."""
        self._handle.gate("iswap", 0, first, second)
        return self

    def ecr(self, first: int, second: int) -> Self:
        """The echoed cross-resonance gate."""
        self._handle.gate("ecr", 0, first, second)
        return self

    def rxx(self, theta: AngleLike, first: int, second: int) -> Self:
        """exp(-i theta XX / 2)."""
        self._handle.gate("rxx", 1, theta, first, second)
        return self

    def ryy(self, theta: AngleLike, first: int, second: int) -> Self:
        """exp(-i theta YY / 2)."""
        self._handle.gate("ryy", 1, theta, first, second)
        return self

    def rzz(self, theta: AngleLike, first: int, second: int) -> Self:
        """exp(-i theta ZZ / 2)."""
        self._handle.gate("rzz", 1, theta, first, second)
        return self

    def rzx(self, theta: AngleLike, first: int, second: int) -> Self:
        """exp(-i theta ZX / 2), with Z on the first qubit."""
        self._handle.gate("rzx", 1, theta, first, second)
        return self

    def ccx(self, control0: int, control1: int, target: int) -> Self:
        """Toffoli."""
        self._handle.gate("ccx", 0, control0, control1, target)
        return self

    def ccz(self, control0: int, control1: int, target: int) -> Self:
        """Doubly controlled z."""
        self._handle.gate("ccz", 0, control0, control1, target)
        return self

    def cswap(self, control: int, first: int, second: int) -> Self:
        """Fredkin."""
        self._handle.gate("cswap", 0, control, first, second)
        return self

    def rccx(self, control0: int, control1: int, target: int) -> Self:
        """Toffoli up to relative phases."""
        self._handle.gate("rccx", 0, control0, control1, target)
        return self

    def c3x(self, control0: int, control1: int, control2: int, target: int) -> Self:
        """x with three controls."""
        self._handle.gate("c3x", 0, control0, control1, control2, target)
        return self

    def c3sqrtx(self, control0: int, control1: int, control2: int, target: int) -> Self:
        """sx with three controls."""
        self._handle.gate("c3sqrtx", 0, control0, control1, control2, target)
        return self

    def rc3x(self, control0: int, control1: int, control2: int, target: int) -> Self:
        """c3x up to relative phases."""
        self._handle.gate("rc3x", 0, control0, control1, control2, target)
        return self

    def c4x(self, control0: int, control1: int, control2: int, control3: int, target: int) -> Self:
        """x with four controls."""
        self._handle.gate("c4x", 0, control0, control1, control2, control3, target)
        return self

    def gphase(self, gamma: AngleLike) -> Self:
        """Multiplies the state by exp(i gamma)."""
        self._handle.gate("gphase", 1, gamma)
        return self

    # OpenQASM's other names for the same gates.
    U = u
    CX = cx
    phase = p
    cphase = cp
