"""The exceptions of the package."""


class Error(Exception):
    """Every error that ketjit raises. Raised itself when the system or a backend fails."""

    __module__ = "ketjit"


class InputError(Error, ValueError):
    """Bad input or bad usage. For a fault in text, `line` and `column` count from 1."""

    __module__ = "ketjit"
    line: int | None = None
    column: int | None = None


class TooLargeError(Error, MemoryError):
    """Work past a stated limit, or past the machine's memory."""

    __module__ = "ketjit"


class UnsupportedError(Error, NotImplementedError):
    """Valid work that the backend or this machine cannot do."""

    __module__ = "ketjit"


_BY_STATUS: dict[int, type[Error]] = {2: InputError, 3: TooLargeError, 5: UnsupportedError}


def from_status(status: int, message: str, line: int, column: int) -> Error:
    """The exception for a kj_status."""
    error = _BY_STATUS.get(status, Error)(message)
    if line and isinstance(error, InputError):
        error.line, error.column = line, column
    return error
