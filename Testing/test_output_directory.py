"""An output directory receives a complete result or nothing, and keeps the user's files."""

import json
import os

import pytest

from orthoteeth.errors import InputError
from orthoteeth.io.output_directory import RECORD_FILENAME, OutputDirectory, read_quality_flags


def create_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def write_result(directory, files, job="arrange", inputs=()):
    with OutputDirectory(directory, job, inputs).stage_files() as draft:
        create_files(draft, files)


def read_files(directory):
    files = (file for file in directory.rglob("*") if file.is_file() and file.name != RECORD_FILENAME)
    return {file.relative_to(directory).as_posix(): file.read_text() for file in files}


def test_second_run_replaces_only_the_previous_result(tmp_path):
    user_files = {"notes.txt": "mine", "teeth/photo.jpg": "mine"}
    create_files(tmp_path, user_files)
    write_result(tmp_path, {"teeth/11.stl": "old", "teeth/14.stl": "old", "stages/01/teeth/11.stl": "old"})
    write_result(tmp_path, {"teeth/11.stl": "new"})
    assert read_files(tmp_path) == user_files | {"teeth/11.stl": "new"}
    assert sorted(entry.name for entry in tmp_path.iterdir()) == ["notes.txt", RECORD_FILENAME, "teeth"]
    assert json.loads((tmp_path / RECORD_FILENAME).read_text())["complete"]


@pytest.mark.parametrize(
    ("user_files", "job", "source", "cause"),
    [
        ({"movements.csv": "mine"}, "arrange", None, "movements.csv would be overwritten"),
        ({"stages": "mine"}, "arrange", None, "stages would be overwritten"),
        ({"teeth/11.stl": "edited"}, "arrange", None, "11.stl was changed"),
        ({}, "inpaint", None, "holds a result of `arrange`"),
        ({}, "arrange", "teeth/11.stl", "is part of the result"),
    ],
)
def test_conflicting_files_abort_the_run(tmp_path, user_files, job, source, cause):
    write_result(tmp_path, {"teeth/11.stl": "old"})
    create_files(tmp_path, user_files)
    before, new = read_files(tmp_path), dict.fromkeys(("teeth/11.stl", "movements.csv", "stages/00/a"), "new")
    with pytest.raises(InputError, match=cause):
        write_result(tmp_path, new, job, [tmp_path / source] if source else [])
    assert read_files(tmp_path) == before


@pytest.mark.parametrize(
    ("failure", "raised"), [(KeyboardInterrupt, KeyboardInterrupt), (OSError(28, "Full"), InputError)]
)
def test_failed_run_changes_nothing(tmp_path, failure, raised):
    write_result(tmp_path / "earlier", {"a": "old"})
    for directory in (tmp_path / "earlier", tmp_path / "new" / "deep"):
        with pytest.raises(raised), OutputDirectory(directory, "arrange").stage_files() as draft:
            create_files(draft, {"a": "new"})
            raise failure
    assert read_files(tmp_path) == {"earlier/a": "old"}
    assert not (tmp_path / "new").exists()


def test_output_path_below_a_file_is_rejected(tmp_path):
    create_files(tmp_path, {"a": "mine"})
    with pytest.raises(InputError, match="is a file"):
        OutputDirectory(tmp_path / "a" / "b", "arrange").check_writable()


def test_killed_run_drafts_are_removed_and_incomplete_results_rejected(tmp_path):
    create_files(tmp_path, {".incomplete-x/files/a": "half"})
    with OutputDirectory(tmp_path, "segment").stage_files(complete=False) as draft:
        create_files(draft, {"teeth/11.stl": "one of many"})
    assert read_files(tmp_path) == {"teeth/11.stl": "one of many"}
    with pytest.raises(InputError, match="unfinished result of `segment`"):
        read_quality_flags(tmp_path / "teeth" / "11.stl")


def test_earlier_of_two_concurrent_runs_publishes_nothing(tmp_path):
    with pytest.raises(InputError, match="Another run"), OutputDirectory(tmp_path, "arrange").stage_files() as draft:
        write_result(tmp_path, {"a": "second", "b": "second"})
        create_files(draft, {"b": "first"})
    assert read_files(tmp_path) == {"a": "second", "b": "second"}


def test_staging_directory_has_default_permissions(tmp_path):
    """On Windows, files keep the owner-only access list of a private directory when they are moved out of it."""
    (tmp_path / "reference").mkdir()
    with OutputDirectory(tmp_path, "arrange").stage_files() as draft:
        assert draft.stat().st_mode == draft.parent.stat().st_mode == (tmp_path / "reference").stat().st_mode


def test_denied_mkdir_is_reported_without_retries(tmp_path, monkeypatch):
    """On Windows, `os.access` ignores access lists, so `mkdir` is the first call that fails."""
    attempts = []

    def deny_mkdir(path, *args):
        attempts.append(path)
        raise PermissionError(13, "Access is denied")

    monkeypatch.setattr(os, "mkdir", deny_mkdir)
    with pytest.raises(InputError, match=r"Cannot write to .* Access is denied"):
        write_result(tmp_path, {"a": "new"})
    assert len(attempts) == 1
