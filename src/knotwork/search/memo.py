"""A cache of bounded size."""

from collections.abc import Hashable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class Memo(Generic[Value]):
    """Keeps what was used lately, within about `capacity` in all. A copy sent to another process starts empty.

    Entries gather in a young half, which replaces the old half when it is full. Threads can share it without a lock,
    since the worst that a race can do is to forget an entry.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity, self._load = capacity, 0
        self._young: dict[Hashable, tuple[Value, int]] = {}
        self._old: dict[Hashable, tuple[Value, int]] = {}

    def __len__(self) -> int:
        return len(self._young) + len(self._old)

    def __reduce__(self) -> tuple[Any, ...]:
        return Memo, (self.capacity,)

    def get(self, key: Hashable) -> Value | None:
        if entry := self._young.get(key):
            return entry[0]
        entry = self._old.pop(key, None)
        return self.put(key, *entry) if entry else None

    def put(self, key: Hashable, value: Value, size: int = 1) -> Value:
        if 2 * (self._load + size) > self.capacity:
            self._old, self._young, self._load = self._young, {}, 0
        self._young[key] = value, size
        self._load += size
        return value
