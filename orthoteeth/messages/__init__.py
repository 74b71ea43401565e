"""Findings and notes as data, and the templates that word them.

Code creates a message from a code and values, and never composes or parses its text::

    Message("teeth_overlap", first=11, second=21, depth_mm=0.4)

Each module of this package other than `message` and `formatting` holds the templates of one subject, in the
dictionaries `WARNINGS` and `NOTES`. Templates are `str.format` strings with these additions:

| Field | Value | Text |
|---|---|---|
| `{fdi:tooth}` | an FDI number | the number in the reader's numbering scheme |
| `{locked:teeth}` | FDI numbers | the same, sorted and separated by commas |
| `{names:private}` | text that can identify the patient, such as file names | the text, or a placeholder if redacted |
| `{reason}` | a nested `Message` | its text |
| `{remedies:join:; or }` | a sequence of strings or messages | their texts, with the given separator |
| `{--units}` | none | the option's flag, with the `option_prefix` value of this or an enclosing message |
| `{cli: (add {--units})}` | none | the text after the colon, which Slicer's panel omits |
"""

from orthoteeth.messages.formatting import format_tooth_number
from orthoteeth.messages.message import Message, Severity

__all__ = ["Message", "Severity", "format_tooth_number"]
