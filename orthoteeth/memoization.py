"""Caches of results: by the identity of large immutable objects, or by a key with a bounded capacity."""

import weakref
from collections.abc import Callable, Hashable, Sequence
from functools import wraps
from typing import Any


def memoize_by_identity[Result](function: Callable[..., Result]) -> Callable[..., Result]:
    """Cache `function(objects, *values)` by the identities of the sequence `objects` and by the hashable `values`.

    An entry is removed when any of its objects is garbage-collected, so the result must not refer to them.
    Callers share the result, and must not modify it.
    """
    entries: dict[Hashable, tuple[Result, list[weakref.ref[Any]]]] = {}

    @wraps(function)
    def call_function(objects: Sequence[object], *values: Hashable) -> Result:
        key = (tuple(map(id, objects)), *values)
        if (entry := entries.get(key)) is None:
            references = [weakref.ref(each, lambda _: entries.pop(key, None)) for each in objects]
            entry = entries[key] = function(objects, *values), references
        return entry[0]

    return call_function


class LruCache[Key: Hashable, Value]:
    """The values of the `capacity` keys that were used most recently."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._values: dict[Key, Value] = {}

    def get_value(self, key: Key) -> Value | None:
        value = self._values.pop(key, None)
        return value if value is None else self.store_value(key, value)

    def store_value(self, key: Key, value: Value) -> Value:
        self._values[key] = value
        for oldest in list(self._values)[: -self._capacity]:
            self._values.pop(oldest, None)
        return value
