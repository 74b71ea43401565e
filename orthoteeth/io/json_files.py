"""JSON input files."""

import json
from pathlib import Path
from typing import Any

from orthoteeth.io.file_errors import check_file_size, convert_os_errors, convert_parse_errors, make_file_error

MAX_JSON_BYTES = 128 << 20


def read_json(path: Path) -> dict[str, Any]:
    """Return the JSON object in a file, or raise an `InputError`."""
    with (
        convert_os_errors(path),
        convert_parse_errors(path, "is not valid JSON, or is nested too deeply. Save it again."),
    ):
        check_file_size(path, MAX_JSON_BYTES)
        content = json.loads(path.read_bytes())
    if not isinstance(content, dict):
        raise make_file_error(path, "does not hold a JSON object. Save it again from its program.")
    return content
