"""Messages are data: they survive storage, and their text follows the reader's numbering scheme."""

import json
import pickle

import numpy as np
import pytest

from orthoteeth.messages import Message
from orthoteeth.messages.message import SUBJECTS, TEMPLATES


@pytest.fixture
def nested_message(monkeypatch):
    monkeypatch.setitem(TEMPLATES, "outer", "In {name:private}: {parts:join:; }. Lock {locked:teeth}.")
    monkeypatch.setitem(TEMPLATES, "inner", "{fdi:tooth} is {width_mm:.1f} mm wide, so set {--units}")
    parts = [Message("inner", fdi=np.int64(fdi), width_mm=np.float32(21)) for fdi in (11, 48)]
    return Message("outer", name="Smith.stl", parts=parts, locked={36, 16}, option_prefix="cbct-")


def test_text_follows_the_numbering_scheme_and_leaves_other_numbers(nested_message):
    template = (
        "In Smith.stl: {} is 21.0 mm wide, so set --cbct-units; {} is 21.0 mm wide, so set --cbct-units. Lock {}."
    )
    assert nested_message == template.format(11, 48, "16, 36")
    assert nested_message.format_text("universal") == template.format("#8", "#32", "#3, #19")
    assert nested_message.teeth == (11, 16, 36, 48)


def test_redaction_removes_private_values_from_text_and_json(nested_message):
    assert "Smith" not in nested_message.format_text(redact=True)
    assert "Smith" not in json.dumps(nested_message.to_json(redact=True))


def test_json_and_pickle_preserve_code_and_values(nested_message):
    stored = json.loads(json.dumps(nested_message.to_json("universal")))
    for restored in (Message.from_json(stored), pickle.loads(pickle.dumps(nested_message))):
        assert restored == nested_message
        assert restored.to_json() == nested_message.to_json()


def test_a_message_with_an_unknown_code_keeps_its_stored_text():
    assert Message.from_json({"code": "removed", "values": {}, "text": "A {note}."}) == "A {note}."


@pytest.mark.parametrize(
    ("stored", "redacted"),
    [
        ("Left out, as gum: Smith.stl, Smith 2.stl.", "Left out, as gum: part of the input."),
        ("Left out, as too few teeth: 11, 21.", "Left out, as too few teeth: 11, 21."),
    ],
)
def test_plain_text_of_earlier_releases_is_restored_and_redacted(stored, redacted):
    assert Message.from_json(stored) == stored
    assert Message.from_json(stored).format_text(redact=True) == redacted


def test_command_line_hints_can_be_omitted_from_nested_and_stored_messages(monkeypatch):
    monkeypatch.setitem(TEMPLATES, "hinted", "Set the unit{cli: (on the command line, {--units} {unit})}.")
    nested = Message("in_input", source="the CBCT", message=Message("hinted", unit="cm"), option_prefix="cbct-")
    expected = "In the CBCT: Set the unit (on the command line, --cbct-units cm)."
    for message in (nested, Message.from_json(expected)):
        assert message == expected
        assert message.format_text(cli_hints=False) == "In the CBCT: Set the unit."


def test_codes_are_unique():
    assert sum(len(subject.WARNINGS) + len(subject.NOTES) for subject in SUBJECTS) == len(TEMPLATES)
