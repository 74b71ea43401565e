"""A short run of the root trainer on a user's data."""

from command_helpers import ARBITRARY_POSE, lengthen_roots, write_test_teeth
from panoramic_inputs import simulate_panoramic
from PIL import Image

from orthoteeth.inpainting.model import load_root_model
from training.inpainting import train as inpainting


def test_roots_are_learned_from_a_manifest_with_a_panoramic(tmp_path, patient, whole_teeth, capsys):
    longer = lengthen_roots(whole_teeth, 3.0)
    write_test_teeth(tmp_path / "cbct", longer, matrix=ARBITRARY_POSE)
    write_test_teeth(tmp_path / "scan", patient.meshes)
    Image.fromarray(simulate_panoramic({**whole_teeth, **longer})[0]).save(tmp_path / "x.png")
    (tmp_path / "study.csv").write_text("patient,scans,panoramic,cbct\nA,scan,x.png,cbct\nB,scan,,\n")
    inpainting.main(
        [str(tmp_path / "study.csv"), "-o", str(tmp_path / "lab.npz"), "--fine-tune", "--steps=3", "--teeth=6"]
    )
    assert "Learning from 4 teeth, 4 with real outlines" in capsys.readouterr().out
    fine_tuned, bundled = (load_root_model(models).space for models in ([tmp_path / "lab.npz"], []))
    gains = [fine_tuned.get_model(fdi, 1).depth.max() - bundled.get_model(fdi, 1).depth.max() for fdi in (31, 11)]
    assert gains[0] > 0.25 > abs(gains[1])
