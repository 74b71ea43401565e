"""Threads for work on several meshes, where the meshes are large enough to gain from them."""

from collections.abc import Callable, Mapping

from orthoteeth.threads import map_in_threads

# On fewer faces, a NumPy call is shorter than handing over the global interpreter lock, and threads are slower.
_MIN_THREADED_FACE_COUNT = 25_000


def map_by_face_count[Key, Value](function: Callable[[Key], Value], face_counts: Mapping[Key, int]) -> dict[Key, Value]:
    """Return `function(key)` for the keys of `face_counts`, in order. Two or more large meshes get threads."""
    if sum(count >= _MIN_THREADED_FACE_COUNT for count in face_counts.values()) > 1:
        return map_in_threads(function, face_counts)
    return {key: function(key) for key in face_counts}
