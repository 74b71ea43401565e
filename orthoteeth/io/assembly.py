"""Assembles parts into a `Dentition`: selects the teeth, detects their numbering scheme and checks the result."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from orthoteeth.anatomy.dentition import Dentition, Tooth, list_quality_messages
from orthoteeth.anatomy.jaw_frame import MIN_TOOTH_COUNT
from orthoteeth.anatomy.numbering import Jaw, format_tooth_numbers, get_contralateral, get_jaw, select_row
from orthoteeth.errors import InputError
from orthoteeth.geometry.mesh import Mesh, merge_meshes
from orthoteeth.io.arch_fit import UNJUDGED_COST, compute_layout_cost
from orthoteeth.io.cleaning import CleanedMesh, clean_parts, convert_to_millimetres, is_same_surface
from orthoteeth.io.file_errors import make_file_error
from orthoteeth.io.names import ParsedName, parse_jaw, parse_label, parse_names
from orthoteeth.io.parts import Part, format_parts
from orthoteeth.io.plausibility import check_dentition
from orthoteeth.io.schemes import NUMBERINGS, PRIMARY, SCHEME_TITLES, are_teeth_oversized
from orthoteeth.io.solids import fill_pulp_cavities
from orthoteeth.messages import Message

_STRUCTURE_COST = 8.0  # of a tooth-sized part that a scheme assigns to another structure
_UNKNOWN_COST = 10.0  # of a tooth-sized part whose number a scheme does not define
_DECISIVE_COST = 5.0  # the difference in cost that decides between schemes
_TOOTH_SIZED = (PRIMARY, "pulp", "bridge", "crown", "implant", "nerve canal")
_SCHEME_REMEDIES = ({"numbering": "fdi"}, {"numbering": "universal"})


@dataclass(frozen=True)
class _ParsedPart:
    part: Part
    name: ParsedName
    cleaned: CleanedMesh

    @property
    def needs_scheme(self) -> bool:
        return self.name.number is not None and self.cleaned.size == "tooth"


def assemble_dentition(
    parts: Sequence[Part],
    numbering: str = "auto",
    *,
    mirrored: bool = False,
    renumber: Mapping[int, int] | None = None,
    confirm: Collection[int] = (),
    units: str = "mm",
) -> Dentition:
    """Return the permanent teeth among `parts`. `orthoteeth.io.reading.read_dentition` documents the options.

    The first of the result's notes names the numbering scheme. Others list every omitted part and flagged tooth.
    """
    if numbering not in NUMBERINGS:
        raise InputError(f"Unknown numbering {numbering!r}. Choose among {', '.join(NUMBERINGS)}.")
    entries = list(map(_ParsedPart, parts, _parse_part_names(parts), clean_parts(parts, units)))
    if are_teeth_oversized(entry.name.number or entry.name.fdi for entry in entries if entry.cleaned.size == "large"):
        raise InputError(Message("teeth_oversized"))
    entries = _apply_renumbering(entries, renumber)
    scheme, evidence = _detect_scheme(entries) if numbering == "auto" else (numbering, "as chosen")
    _check_scheme(entries, scheme)
    selected, omissions = _classify_parts(entries, scheme)
    code = "numbering_fdi" if scheme == "fdi" else "numbering_converted"
    notes = [Message(code, scheme=SCHEME_TITLES[scheme], evidence=evidence)]
    if mirrored:
        selected = {get_contralateral(fdi): entry for fdi, entry in selected.items()}
        notes.append(Message("sides_swapped"))
    if units != "mm":
        notes.append(Message("units_converted", units=units))
    notes += omissions
    sparse = [fdi for fdi in selected if len(select_row(selected, get_jaw(fdi))) < MIN_TOOTH_COUNT]
    if len(sparse) == len(selected):
        code = "too_few_teeth" if selected else "no_teeth"
        raise InputError(Message(code, teeth=sparse, minimum=MIN_TOOTH_COUNT, notes=omissions))
    if sparse:
        notes.append(Message("sparse_jaw_omitted", teeth=sparse))
    cleaned = {fdi: replace(selected[fdi].part, mesh=selected[fdi].cleaned.mesh) for fdi in sorted(selected)}
    may_be_indices = numbering == "auto" and any(entry.name.number == 1 for entry in selected.values())
    notes += check_dentition(cleaned, mirrored=mirrored, may_be_indices=may_be_indices)
    pulps = [
        convert_to_millimetres(e.part.mesh, units, e.part) for e in entries if e.name.get_meaning(scheme) == "pulp"
    ]
    meshes = fill_pulp_cavities({fdi: part.mesh for fdi, part in cleaned.items() if fdi not in sparse}, pulps)
    teeth = {fdi: _create_tooth(mesh, selected[fdi], fdi in confirm) for fdi, mesh in meshes.items()}
    gums = _assign_gums(entries, {fdi: cleaned[fdi] for fdi in teeth}, units)
    dentition = Dentition(teeth, "universal" if scheme == "universal" else "fdi", gums=gums)
    dentition.require_teeth(confirm, "confirm")
    for fdi, tooth in teeth.items():
        if tooth.kind != "natural" and not tooth.quality_flag:
            notes.append(Message("kind_from_name", fdi=fdi, kind=tooth.kind))
    notes += list_quality_messages({fdi: tooth.quality_flag for fdi, tooth in teeth.items() if tooth.quality_flag})
    return replace(dentition, notes=tuple(notes))


def _assign_gums(entries: Sequence[_ParsedPart], teeth: Mapping[int, Part], units: str) -> dict[Jaw, Mesh]:
    """Assign each gum part to the jaw of the teeth in its file, the jaw in its name, or the jaw that it touches."""
    gums = defaultdict(list)
    for entry in entries:
        is_universal_gum = entry.part.value == 33 and entry.cleaned.size == "large"  # DentalModelSeg's label
        if (entry.name.structure == "gum" or is_universal_gum) and entry.cleaned.size != "speck":
            mesh = convert_to_millimetres(entry.part.mesh, units, entry.part)
            jaws = {get_jaw(fdi) for fdi, tooth in teeth.items() if tooth.name == entry.part.name}
            jaws = jaws or {parse_jaw(entry.part.name) or _find_nearest_jaw(mesh, teeth)}
            if len(jaws) == 1 and jaws <= set(map(get_jaw, teeth)):
                gums[jaws.pop()].append(mesh)
    return {jaw: merge_meshes(meshes) for jaw, meshes in gums.items()}


def _find_nearest_jaw(gum: Mesh, teeth: Mapping[int, Part]) -> Jaw:
    tree = KDTree(gum.sample_points(5000)[0])
    distances = {fdi: tree.query(tooth.mesh.sample_points(100)[0])[0].min() for fdi, tooth in teeth.items()}
    return min(set(map(get_jaw, teeth)), key=lambda jaw: np.mean([distances[fdi] for fdi in select_row(teeth, jaw)]))


def _create_tooth(mesh: Mesh, entry: _ParsedPart, is_confirmed: bool) -> Tooth:
    tooth, flag = Tooth(mesh, entry.name.kind), entry.part.quality_flag
    if tooth.is_artificial:
        return tooth
    if is_confirmed:
        return Tooth(mesh)
    return Tooth(mesh, "unconfirmed" if flag and flag.misfit else tooth.kind, flag)


def _parse_part_names(parts: Sequence[Part]) -> list[ParsedName]:
    """Parse each part's name. A segment's ID is used only if it identifies the tooth and the name does not."""
    names = parse_names([part.name if part.value is None else "" for part in parts])
    for index, (part, identifier) in enumerate(zip(parts, parse_names([p.identifier for p in parts]), strict=True)):
        if part.value is not None:
            names[index] = parse_label(part.value, part.name, part.identifier)
        elif not names[index].is_informative and identifier.number is None:
            names[index] = identifier
    return names


def _apply_renumbering(entries: list[_ParsedPart], renumber: Mapping[int, int] | None) -> list[_ParsedPart]:
    """Replace numbers of the input. A renumbered tooth keeps its quality flag only if that concerns its shape."""
    renumber = renumber or {}
    if absent := set(renumber) - {entry.name.number or entry.name.fdi for entry in entries}:
        raise InputError(f"Cannot renumber {format_tooth_numbers(absent)}: not in the input. Use the input's numbers.")
    for index, entry in enumerate(entries):
        new = renumber.get(entry.name.number or entry.name.fdi or 0)
        if new is not None:
            name = replace(entry.name, number=new, fdi=None, jaw=None) if new else ParsedName(structure="chosen")
            flag = entry.part.quality_flag
            part = entry.part if flag and flag.misfit else replace(entry.part, quality_flag=None)
            entries[index] = _ParsedPart(part, name, entry.cleaned)
    return entries


def _detect_scheme(entries: Sequence[_ParsedPart]) -> tuple[str, str]:
    """Return the numbering scheme and a description of the evidence for it."""
    numbered = [entry for entry in entries if entry.needs_scheme]
    named_schemes = {entry.name.scheme for entry in numbered}
    if not numbered or named_schemes in ({"fdi"}, {"universal"}):
        return next(iter(named_schemes), None) or "fdi", "from the names"
    costs = {scheme: _compute_scheme_cost(entries, scheme) for scheme in ("fdi", "universal")}
    best = min(costs, key=costs.__getitem__)
    are_labels = all(entry.name.is_label for entry in numbered)
    if are_labels and _compute_scheme_cost(entries, "totalsegmentator") < costs[best] - _DECISIVE_COST:
        best = "totalsegmentator"
    elif abs(costs["fdi"] - costs["universal"]) < _DECISIVE_COST and len(numbered) >= MIN_TOOTH_COUNT:
        numbers = format_tooth_numbers(entry.name.number or 0 for entry in numbered)
        raise InputError(Message("numbering_ambiguous", numbers=numbers), *_SCHEME_REMEDIES)
    return best, "from the numbers and the shape of the arch"


def _compute_scheme_cost(entries: Sequence[_ParsedPart], scheme: str) -> float:
    meshes, cost = {}, 0.0
    for entry in entries:
        meaning = entry.name.get_meaning(scheme)
        if entry.cleaned.size == "tooth" and isinstance(meaning, int):
            meshes[meaning] = entry.cleaned.mesh
            cost += 0 if entry.name.jaw in (None, get_jaw(meaning)) else UNJUDGED_COST
        elif entry.needs_scheme:
            cost += _STRUCTURE_COST if meaning in _TOOTH_SIZED else _UNKNOWN_COST
    return cost + compute_layout_cost(meshes)


def _check_scheme(entries: Sequence[_ParsedPart], scheme: str) -> None:
    """Raise an `InputError` if many tooth-sized parts have numbers that `scheme` does not define."""
    meanings = [(entry.name.number or 0, entry.name.get_meaning(scheme)) for entry in entries if entry.needs_scheme]
    invalid = [number for number, meaning in meanings if not isinstance(meaning, int) and meaning not in _TOOTH_SIZED]
    if len(invalid) > max(2, len(meanings) / 5):
        message = Message("numbering_invalid", numbers=format_tooth_numbers(invalid), scheme=SCHEME_TITLES[scheme])
        raise InputError(message, *(remedy for remedy in _SCHEME_REMEDIES if remedy["numbering"] != scheme))


def _classify_parts(entries: Sequence[_ParsedPart], scheme: str) -> tuple[dict[int, _ParsedPart], list[Message]]:
    """Return the teeth by FDI number, and a message for each reason to omit other parts."""
    teeth: dict[int, _ParsedPart] = {}
    omitted = defaultdict(list)
    for entry in (entry for entry in entries if entry.part.value != 0):  # the background label needs no note
        meaning, size = entry.name.get_meaning(scheme), entry.cleaned.size
        if size == "large" and entry.name.structure is None and meaning != "bone":
            omitted[Message("part_too_large")].append(entry.part)
        elif isinstance(meaning, str):
            omitted[Message("part_is_structure", structure=meaning)].append(entry.part)
        elif size == "speck" or meaning is None:
            omitted[Message("part_too_small" if size == "speck" else "part_unnumbered")].append(entry.part)
        else:
            _check_single_tooth(entry, teeth.setdefault(meaning, entry))
    return teeth, [Message("parts_omitted", reason=reason, names=format_parts(omitted[reason])) for reason in omitted]


def _check_single_tooth(entry: _ParsedPart, first: _ParsedPart) -> None:
    """Raise an `InputError` if a number denotes two teeth. The same surface in two files is one tooth."""
    if gap := entry.cleaned.component_gap_mm:
        problem = f"is in pieces {gap:.0f} mm apart, so its number is used for two teeth."
        raise make_file_error(entry.part, f"{problem} Give each tooth a number of its own.")
    if not is_same_surface(entry.cleaned.mesh, first.cleaned.mesh):
        raise InputError(Message("number_repeated", names=f"{first.part} and {entry.part}"))
