"""Model files: loading once, companions, and what is refused."""

import json

import numpy as np
import pytest
from command_helpers import run_cli

from orthoteeth.errors import InputError
from orthoteeth.networks.weights import BUNDLED_DIRECTORY, LOAD_COUNTS, Weights, check_model_kinds, choose_weights
from orthoteeth.provenance import build_provenance


def test_a_file_is_loaded_once_until_it_changes(tmp_path):
    Weights("norms", {}, {"a": np.ones(2)}).save(path := tmp_path / "user.npz")
    loads = LOAD_COUNTS["norms"]
    assert choose_weights("norms", [path]) is choose_weights("norms", [path])
    assert not choose_weights("norms", [path]).arrays["a"].flags.writeable
    first = build_provenance(["norms"], [path])["models"]["norms"]
    Weights("norms", {}, {"a": np.ones(3)}).save(path)
    assert len(choose_weights("norms", [path]).arrays["a"]) == 3
    assert LOAD_COUNTS["norms"] == loads + 2
    assert not first["bundled"] and first != build_provenance(["norms"], [path])["models"]["norms"]


def test_a_companion_is_used_unless_its_kind_is_given_too(tmp_path):
    Weights("tanet", {}, {"a": np.ones(1)}).save(tmp_path / "both.npz", Weights("norms", {"n": 1}, {"a": np.ones(2)}))
    Weights("norms", {}, {"a": np.ones(3)}).save(tmp_path / "norms.npz")
    both = [tmp_path / "both.npz"]
    assert [len(choose_weights(kind, both).arrays["a"]) for kind in ("tanet", "norms")] == [1, 2]
    assert choose_weights("norms", both).config == {"n": 1}
    assert len(choose_weights("norms", [*both, tmp_path / "norms.npz"]).arrays["a"]) == 3


def test_wrong_model_kind_is_refused_unless_part_of_a_complete_set(tmp_path, capsys):
    assert run_cli("inpaint", "teeth", "--model", BUNDLED_DIRECTORY / "tanet.npz", "-o", tmp_path / "out") == 2
    assert "is a tanet model, which this job does not use" in capsys.readouterr().err
    check_model_kinds(BUNDLED_DIRECTORY.glob("*.npz"), ["toothinpaintor"])


def test_newer_format_and_truncated_file_are_refused(tmp_path):
    np.savez(tmp_path / "later.npz", header=json.dumps({"format": 2, "kind": "tanet"}))
    (tmp_path / "truncated.npz").write_bytes((BUNDLED_DIRECTORY / "tanet.npz").read_bytes()[:9999])
    for name, cause in (("later.npz", "format 2.*Upgrade"), ("truncated.npz", "not a readable")):
        with pytest.raises(InputError, match=cause):
            choose_weights("tanet", [tmp_path / name])
