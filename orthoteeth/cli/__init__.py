"""The command line."""

import os

from orthoteeth import PROCESS_ENVIRONMENT

os.environ.update(PROCESS_ENVIRONMENT | os.environ)
