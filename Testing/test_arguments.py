"""Command-line arguments that are derived from option declarations."""

from argparse import ArgumentParser
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated

import pytest

from orthoteeth.arrangement.plan import StageLimits
from orthoteeth.cli.arguments import add_arguments, build_options
from orthoteeth.cli.parser import build_job, build_parser
from orthoteeth.options import Option


@dataclass(frozen=True)
class Example:
    teeth: Annotated[frozenset[int], Option("", "")] = frozenset()
    contacts: Annotated[frozenset[tuple[int, int]], Option("", "")] = frozenset()
    widths_mm: Annotated[Mapping[int, float], Option("", "")] = field(default_factory=dict)
    move: Annotated[Mapping[int, Mapping[str, float]], Option("", "")] = field(default_factory=dict)
    overjet_mm: Annotated[float | None, Option("", "", (0, 5))] = None
    stages: Annotated[StageLimits | None, Option("", "")] = None


def parse_example(text):
    parser = ArgumentParser()
    add_arguments(parser, parser, Example, ())
    return build_options(Example, vars(parser.parse_args(text.split())))


def parse_job(text):
    arguments = build_parser().parse_args([*text.split(), "-o", "out"])
    return build_job(arguments.command, arguments)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", Example()),
        ("--teeth 14,24 --teeth 34", Example(teeth=frozenset({14, 24, 34}))),
        ("--contacts 11-21,31-41", Example(contacts=frozenset({(11, 21), (31, 41)}))),
        ("--widths 36:10.5 --overjet 0", Example(widths_mm={36: 10.5}, overjet_mm=0)),
        ("--move 11:tip=-.5,torque=3,21:tip=1", Example(move={11: {"tip": -0.5, "torque": 3}, 21: {"tip": 1}})),
        ("--move 11:tip=1 --move 11:torque=2", Example(move={11: {"tip": 1, "torque": 2}})),
        ("--stages", Example(stages=StageLimits())),
        ("--stage-vertical 0.1", Example(stages=StageLimits(vertical_mm=0.1))),
    ],
)
def test_each_field_type_is_parsed(text, expected):
    assert parse_example(text) == expected


@pytest.mark.parametrize("text", ["--teeth 19", "--contacts 11", "--widths 36:wide", "--move tip=1"])
def test_a_malformed_value_gets_an_example(text, capsys):
    with pytest.raises(SystemExit):
        parse_example(text)
    assert " as in " in capsys.readouterr().err


def test_a_second_input_inherits_some_reading_options():
    job = parse_job("movement a b --numbering universal --units cm --mirrored --after-units m")
    assert (job.after_reading.numbering, job.after_reading.units, job.after_reading.mirrored) == (
        "universal",
        "m",
        False,
    )
    assert parse_job("inpaint a --cbct b --units cm").cbct_reading.units == "mm"
    assert parse_job("compare a --units cm --root-count 14:1").cbct_reading.units == "cm"
