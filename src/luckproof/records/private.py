from luckproof.records.journal import read_private

__all__ = ["read_private"]
