"""Maps the column titles of a manifest to the fields of its entries."""

import re
from collections.abc import Sequence
from pathlib import Path

from orthoteeth.errors import InputError

_PERSON = r"(patient|subject|participant)s?"
_CODE = r"(id|code|number|no|nr)"
# In order of preference, so that results are stored under a code if there is one.
_PATIENT_PATTERNS = (rf"{_PERSON}{_CODE}?", rf"(case|study|pt){_CODE}|case|id|code", rf"{_PERSON}name")
_FORMAT = r"(files?(names?)?|paths?|folders?|dir(ectory)?|stl|ply|obj|vt[kp]|nii|nifti|nrrd|dicom|dcm|png|jpe?g|json)"
_JAW = r"(upper|lower|maxilla(ry)?|mandible|mandibular)"
_SCAN = r"(scans?|ios|mesh(es)?|stls?|ply|obj)"
_SCAN_WORD = rf"({_JAW}|{_SCAN}|{_FORMAT}|jaw|arch|intraoral|digital|3d|models?|casts?|crowns)"
_FILE_PATTERNS = {
    "scans": rf"(?=.*({_JAW}|{_SCAN})){_SCAN_WORD}+\d?",
    "panoramic": rf"(pano(ramics?|ramas?|rex)?|op[gt]|orthopantomogra(m|ph))(images?|xray|radiograph|{_FORMAT})*",
    "outlines": rf"(panoramic|pano|opg|tooth)?(outlines?|labelme){_FORMAT}*",
    "cbct": rf"(cbct|conebeam(ct)?)(labels?|seg(mentation)?|labelmap|masks?|teeth|{_FORMAT})*",
}
_MAX_TITLE_LENGTH = 40


def is_header(cells: Sequence[str]) -> bool:
    """Return whether a row has a title for the patient and one for files."""
    return bool(_find_patient_columns(cells)) and any(map(_classify_title, cells))


def assign_columns(path: Path, titles: Sequence[str]) -> list[str]:
    """Return the `ManifestEntry` field of each column, or an empty string if it is ignored.

    Raises:
        InputError: Two columns of the manifest at `path` give the same field, other than the scans.
    """
    patient_columns = _find_patient_columns(titles)
    fields = ["patient" if index in patient_columns else _classify_title(title) for index, title in enumerate(titles)]
    for field in ("patient", "panoramic", "outlines", "cbct"):
        if fields.count(field) > 1:
            duplicates = " and ".join(repr(title) for title, own in zip(titles, fields, strict=True) if own == field)
            raise InputError(f"In {path}, the columns {duplicates} both give the {field}. Rename or remove one.")
    return fields


def _find_patient_columns(titles: Sequence[str]) -> list[int]:
    matches = ([i for i, title in enumerate(titles) if _match_title(pattern, title)] for pattern in _PATIENT_PATTERNS)
    return next(filter(None, matches), [])


def _classify_title(title: str) -> str:
    return next((field for field, pattern in _FILE_PATTERNS.items() if _match_title(pattern, title)), "")


def _match_title(pattern: str, title: str) -> bool:
    """Compare without case, spaces and punctuation."""
    word = re.sub(r"[\W_]", "", title.lower())
    return len(word) <= _MAX_TITLE_LENGTH and bool(re.fullmatch(pattern, word))
