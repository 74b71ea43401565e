"""The meshes that the worker keeps between requests.

A mesh with the same content arrives as the same object, so that its crown fit and its solid are found in their caches.
"""

from collections import ChainMap

from orthoteeth.geometry.mesh import Mesh

_REQUEST_COUNT = 3  # a setup, its gum and its attachments


class MeshCache:
    """The meshes of the last few requests that had any, by digest."""

    def __init__(self) -> None:
        self._meshes: ChainMap[str, Mesh] = ChainMap()

    @property
    def digests(self) -> list[str]:
        return list(self._meshes)

    def intern_mesh(self, digest: str, mesh: Mesh | None) -> Mesh:
        """Return the cached mesh with `digest`, or else store `mesh`. It is None if Slicer knows that it is cached."""
        self._meshes[digest] = self._meshes[digest] if mesh is None else self._meshes.get(digest, mesh)
        return self._meshes[digest]

    def end_request(self) -> None:
        """Evict the meshes that no recent request has used."""
        if self._meshes.maps[0]:
            self._meshes.maps = [{}, *self._meshes.maps[:_REQUEST_COUNT]]
