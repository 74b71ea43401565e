"""The study over a manifest, and its statistics."""

from statistics import fmean

import numpy as np
import pytest
from command_helpers import ARBITRARY_POSE, LOWER_INCISORS, lengthen_roots, read_table, write_test_teeth
from scipy import stats

from orthoteeth.cohort.cases import manifest_cases
from orthoteeth.cohort.outcome import run_case
from orthoteeth.cohort.statistics import MeanEstimate
from orthoteeth.cohort.summary import write_cohort_summary
from orthoteeth.cohort.tooth_groups import group_rows
from orthoteeth.geometry.mesh import Mesh


def test_the_interval_counts_patients_and_not_teeth():
    estimate = MeanEstimate.from_values([1.0] * 28 + [2.0] * 2 + [6.0], ["a"] * 28 + ["b"] * 2 + ["c"])
    assert (estimate.patient_count, estimate.tooth_count, estimate.mean) == (3, 31, 3)
    assert estimate.interval == pytest.approx(tuple(stats.ttest_1samp([1, 2, 6], 0).confidence_interval()))
    assert MeanEstimate.from_values([1.0, 2.0], ["a", "a"]).interval is None


def test_intervals_and_limits_have_their_nominal_coverage():
    rng, patients = np.random.default_rng(0), np.repeat(np.arange(12), np.arange(12) * 2 + 3)
    draws = 0.5 + rng.normal(0, 0.8, (400, 12))[:, patients] + rng.normal(0, 0.6, (400, len(patients)))
    estimate = [MeanEstimate.from_values(values, patients) for values in draws]
    assert np.mean([low < 0.5 < high for low, high in (own.interval for own in estimate)]) == pytest.approx(
        0.95, abs=0.03
    )
    assert np.mean([own.limits for own in estimate], axis=0) == pytest.approx([0.5 - 1.96, 0.5 + 1.96], abs=0.08)


def test_excluded_teeth_are_in_no_group():
    rows = [{"crown_source": "scan", "basis": "", "excluded": reason} for reason in ("", "root came from the CBCT")]
    assert [len(group.rows) for group in group_rows(rows)] == [1]


def test_the_study_keeps_scanned_crowns_apart_and_counts_exclusions(tmp_path, patient, whole_teeth):
    crowns = {
        f: Mesh(m.points + 0.05 * m.vertex_normals, m.faces) for f, m in patient.meshes.items() if f in LOWER_INCISORS
    }
    for name, mm in (("A", 1), ("B", 3), ("C", 1), ("D", 1), ("E", 1), ("F", 1)):
        write_test_teeth(tmp_path / name / "scan", crowns)
        write_test_teeth(tmp_path / name / "cbct", lengthen_roots(whole_teeth, mm), matrix=ARBITRARY_POSE)
    rows = ["patient,scans,cbct,age", "A,A/scan,A/cbct,14", "B,B/scan,B/cbct", "C,,C/cbct", "D,D/scan,"]
    rows += ["E,E/scan,SURNAME.nii", "F,F/scan,F/cbct"]
    (tmp_path / "study.csv").write_text("\n".join(rows))
    results = [
        (case, run_case(case, tmp_path / "cases" / case.name, "new")) for case in manifest_cases(tmp_path / "study.csv")
    ]
    write_cohort_summary(tmp_path, tmp_path / "cases", results)

    summary = read_table(tmp_path / "summary.csv")
    assert (summary[0]["group"], summary[0]["measure"]) == ("scanned crowns", "root_asd_mm")
    pooled = {(row["group"], row["measure"]): row for row in summary if row["tooth_type"] == "all"}
    bias = pooled["scanned crowns", "length_bias_mm"]
    assert (bias["patients"], bias["teeth"]) == ("2", "12")
    # A and B have the same crowns, and so the same prediction. B's true roots are 2 mm longer.
    bias_a, bias_b = (
        fmean(float(row["length_bias_mm"]) for row in read_table(tmp_path / "cases" / name / "metrics.csv"))
        for name in "AB"
    )
    assert bias_b - bias_a == pytest.approx(-2, abs=0.3)
    assert float(bias["mean"]) == pytest.approx((bias_a + bias_b) / 2, abs=0.02)
    assert float(bias["agreement_high"]) - float(bias["agreement_low"]) == pytest.approx(2 * 1.96 * 2**0.5, abs=0.5)
    assert pooled["crowns cut from CBCT", "band_coverage"]["patients"] == "1"
    assert {row["tooth_type"] for row in summary} == {"all", "lower central incisor", "lower lateral incisor"}
    reasons = {row["reason"]: row["count"] for row in read_table(tmp_path / "exclusions.csv")}
    assert reasons == {"no CBCT": "1", "the CBCT could not be read": "1"}
    text = (tmp_path / "summary.txt").read_text("utf-8")
    assert text.startswith("Scanned crowns: 12 teeth of 2 patients\n- Root")
    assert "F has the same results as A" in text and "ignored: 'age'" in text and "SURNAME" not in text
    assert (tmp_path / "plots" / "bland-altman.png").is_file()
