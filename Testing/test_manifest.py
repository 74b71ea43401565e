"""The cases of a batch, from manifests and from directories."""

import pytest

from orthoteeth.cohort.cases import folder_cases, manifest_cases
from orthoteeth.cohort.manifest import read_manifest
from orthoteeth.errors import InputError
from orthoteeth.jobs.compare import Compare
from orthoteeth.jobs.inpaint import Inpaint


def write_manifest(directory, text):
    (directory / "study.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return directory / "study.csv"


def create_files(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).touch()


@pytest.mark.parametrize(
    "text",
    [
        "patient,scans,panoramic,cbct\n007,a/u.stl;a/l.stl,,Zoë.nii.gz\n",
        '\ufeffRoots;;;\r\n\r\nPatient ID;Scans;OPG;CBCT file\r\n007;"a\\u.stl; a\\l.stl";N/A;Zoë.nii.gz\r\n;;;\r\n',
        '"Patient\nID";Name, first;upper;lower;cbct\n007;Doe, J;a/u.stl;a/l.stl;Zoë.nii.gz',
        "cbct\tupper\tlower\tage\tpatient\n Zoë.nii.gz \ta/u.stl\ta/l.stl\t14\t007",
    ],
)
def test_manifest_dialects(tmp_path, text):
    (entry,) = read_manifest(write_manifest(tmp_path, text))
    assert (entry.patient, entry.fault) == ("007", "")
    assert entry.paths == [tmp_path / name for name in ("a/u.stl", "a/l.stl", "Zoë.nii.gz")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("007,a.stl,b.png,c.nii\n", "no header"),
        ("patient,cbct\n", "no row"),
        ("patient,cbct,CBCT path\n1,a,b\n", "both give the cbct"),
        ("patient,cbct\nZoë,a\n".encode("cp1252"), "CSV UTF-8"),
    ],
)
def test_unusable_manifests(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_manifest(write_manifest(tmp_path, text))


def test_a_bad_row_is_one_bad_case_and_names_stay_inside_the_output(tmp_path):
    rows = "patient,cbct\n../up,a\nAnn,b\nann,c\nAnn,b\n,d\nBo,e,f\n"
    cases = manifest_cases(write_manifest(tmp_path, rows))
    assert [case.name for case in cases] == ["_up", "Ann", "ann (2)", "Ann (3)", "line 6", "Bo"]
    assert [bool(case.fault) for case in cases] == [False] * 3 + [True] * 3
    assert "Line 5: It repeats line 3" in cases[3].fault


def test_directories_are_matched_by_case_or_by_patient(tmp_path):
    create_files(
        tmp_path,
        "scans/1-upper.STL",
        "scans/1_lower.stl",
        "scans/2/11.ply",
        "scans/notes.txt",
        "scans/._3.stl",
        "x/1.png",
    )
    cases = folder_cases(Inpaint(tmp_path / "scans", panoramic=tmp_path / "x"))
    assert [(case.name, case.patient) for case in cases] == [("1-upper", "1"), ("1_lower", "1"), ("2", "2")]
    assert [case.job.panoramic for case in cases] == [tmp_path / "x" / "1.png"] * 2 + [None]
    assert "nothing for 2" in cases[2].note


def test_a_panoramic_is_found_in_its_case_directory(tmp_path):
    create_files(tmp_path, "1/upper.stl", "1/x-ray.png", "2/upper.stl", "2/x-ray.png", "2/smile.jpg")
    one, two = folder_cases(Inpaint(tmp_path, panoramic=tmp_path))
    assert one.job.panoramic == tmp_path / "1" / "x-ray.png"
    assert "2 files for 2" in two.fault


def test_a_case_without_its_counterpart_is_reported_from_either_side(tmp_path):
    create_files(tmp_path, "teeth/1/11.stl", "teeth/2/11.stl", "cbct/2.nii.gz", "cbct/3.seg.nrrd")
    cases = folder_cases(Compare(tmp_path / "teeth", tmp_path / "cbct"))
    assert {case.name: bool(case.fault) for case in cases} == {"1": True, "2": False, "3": True}


@pytest.mark.parametrize(
    "header",
    [
        "Patient,Upper STL,Lower STL,Panoramic X-ray,CBCT segmentation file",
        "ID,Maxillary scan,Mandibular arch (PLY),OPT,Cone-beam CT",
        "Case no.,IOS upper,intraoral_scan_lower_path,Orthopantomogram,CBCT NIfTI",
    ],
)
def test_usual_column_titles(tmp_path, header):
    (entry,) = read_manifest(write_manifest(tmp_path, f"{header},Patient name,Scan date\n7,u,l,x,c,Jo Doe,2026"))
    assert (entry.patient, [path.name for path in entry.paths]) == ("7", ["u", "l", "x", "c"])
    assert entry.ignored_columns == ("Patient name", "Scan date")


@pytest.mark.parametrize("cell", ["7/bite.stl", "7/crowns", "absent.stl; 7\\bite.stl"])
def test_an_unknown_column_of_existing_paths_is_refused(tmp_path, cell):
    create_files(tmp_path, "7/bite.stl", "7/crowns/11.stl", "site/7.nii")
    with pytest.raises(InputError, match="'Extra' lists files"):
        read_manifest(write_manifest(tmp_path, f"patient,Extra,cbct\n7,{cell},site/7.nii"))
    text = f"patient,#Extra,Age,Clinic,cbct\n8,{cell},7,site,site/7.nii"
    assert read_manifest(write_manifest(tmp_path, text))[0].ignored_columns == ("#Extra", "Age", "Clinic")


def test_a_file_belongs_to_one_patient(tmp_path):
    rows = ["patient,scans,cbct", "1,u;l,a", "2,l;u,x/../a", "3,v,a", "1,w,a", "1,l;u,a", "4,v,b"]
    faults = [entry.fault for entry in read_manifest(write_manifest(tmp_path, "\n".join(rows)))]
    assert [bool(fault) for fault in faults] == [False, True, True, False, True, False]
    assert "same file as line 2" in faults[1] and "repeats line 2" in faults[4]
