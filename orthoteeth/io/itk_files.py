"""SimpleITK's image reader, for paths in any encoding."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any


@contextmanager
def open_image_reader(path: Path) -> Iterator[Any]:
    """Yield an `ImageFileReader`. SimpleITK accepts only UTF-8 paths, so others go through a symbolic link."""
    import SimpleITK as sitk

    reader = sitk.ImageFileReader()
    with ExitStack() as stack:
        if not _is_utf8(path):
            link = Path(
                stack.enter_context(TemporaryDirectory()), "image" + "".join(filter(str.isascii, path.suffixes))
            )
            # A detached header refers to a data file in its directory, so link the directory if that is sufficient.
            link.symlink_to(path.absolute().parent if _is_utf8(path.name) else path.absolute())
            path = link / path.name if _is_utf8(path.name) else link
        reader.SetFileName(os.fsencode(path).decode())
        yield reader


def _is_utf8(name: Path | str) -> bool:
    return os.fsencode(name) == os.fsencode(name).decode(errors="replace").encode()
