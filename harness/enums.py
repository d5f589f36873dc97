"""The base of our enums."""

from enum import Enum


class StrEnum(str, Enum):
    """Members compare, print and serialise as their values, which are released names."""

    __str__ = str.__str__
    __repr__ = str.__repr__
    __hash__ = str.__hash__

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)
