"""Matrix products: dense, sparse, a user's own, or factored and never built."""

from .dense import SymmetricOperator

__all__ = ["SymmetricOperator"]
