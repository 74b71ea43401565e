"""The `orthoteeth` command."""

import atexit
import gc
import io
import sys
from collections.abc import Sequence

from orthoteeth.cli.commands import run_command
from orthoteeth.cli.parser import build_parser
from orthoteeth.errors import InputError


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line. Return 0 on success, 2 for input that cannot be used, and 130 when interrupted."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if arguments is None:
        arguments = sys.argv[1:] or ["--help"]
        atexit.register(gc.freeze)  # Collecting PyTorch's objects at exit would take half a second.
    try:
        run_command(build_parser().parse_args(arguments))
    except InputError as error:
        print(f"orthoteeth: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("orthoteeth: interrupted", file=sys.stderr)
        return 130
    return 0
