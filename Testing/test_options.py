"""An option's flag, unit, choices and validation derive from its one declaration."""

import pytest

from orthoteeth.arrangement.plan import Plan, StageLimits
from orthoteeth.errors import InputError
from orthoteeth.options import get_option_fields, validate_options


def test_fields_describe_themselves():
    declared = {field.name: field for field in get_option_fields(Plan)}
    width = declared["arch_width_change_mm"]
    assert (width.flag, width.unit, width.type, width.default) == ("--arch-width-change", "mm", float, 0)
    assert declared["method"].choices == ("both", "network", "refinement")
    assert (declared["stages"].type, declared["stages"].optional) == (StageLimits, True)


@pytest.mark.parametrize(
    ("plan", "field_name"),
    [
        (Plan(arch_width_change_mm=9), "arch_width_change_mm"),
        (Plan(arch_width_change_mm=float("nan")), "arch_width_change_mm"),
        (Plan(method="other"), "method"),
        (Plan(stages=StageLimits(vertical_mm=0)), "vertical_mm"),
    ],
)
def test_an_invalid_value_is_refused_with_its_field_name(plan, field_name):
    with pytest.raises(InputError, match=field_name):
        validate_options(plan)
