"""Moved."""

from ..sentences import binds_next

__all__ = ["binds_next"]
