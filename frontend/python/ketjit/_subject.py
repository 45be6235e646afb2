"""Saved PyTorch layers name `from_text` by this path."""

from ketjit._autodiff.primal import from_text

__all__ = ["from_text"]
