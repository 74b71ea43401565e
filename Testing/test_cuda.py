"""Each network gives the CPU's result on a GPU: on a real one where there is one, and always on a simulated one."""

import numpy as np
import pytest
import torch
from panoramic_inputs import simulate_panoramic
from scipy.spatial import KDTree
from stand_ins.gpu import SimulatedGpu

from orthoteeth import Dentition, arrange, inpaint, segment_panoramic, segment_scan
from orthoteeth.anatomy.synthetic_scan import build_synthetic_scan
from orthoteeth.networks import tensors
from training.panoramics.metrics import compute_dice

MAX_GPU_BYTES = 2e9


@pytest.fixture(params=["simulated", "real"])
def run_on_both_devices(request, monkeypatch):
    """Return a function that calls `work(device)` on the CPU and on the GPU, and returns both results."""
    if request.param == "real" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")

    def run(work):
        on_cpu = work("cpu")
        if request.param == "real":
            torch.cuda.reset_peak_memory_stats()
            allocated = torch.cuda.memory_allocated()
            on_gpu = work("cuda")
            assert allocated < torch.cuda.max_memory_allocated() < MAX_GPU_BYTES
        else:
            monkeypatch.setattr(tensors, "_is_cuda_usable", lambda: True)
            with SimulatedGpu() as gpu:
                on_gpu = work("cuda")
            assert gpu.call_count > 0
        assert not [note for note in on_gpu.notes if note.code.startswith("gpu_")]
        return on_cpu, on_gpu

    return run


@pytest.fixture(scope="module")
def lower_teeth(patient):
    return Dentition.of({fdi: patient.meshes[fdi] for fdi in (46, 45, 44, 43, 42, 41, 31, 32, 33)})


def test_simulated_gpu_refuses_misplaced_tensors():
    with SimulatedGpu():
        on_gpu = torch.ones(3).to("cuda")
        assert (on_gpu * torch.ones(3, device=on_gpu.device)).cpu().numpy().sum() == 3
        with pytest.raises(AssertionError, match="mixes"):
            on_gpu.exp() + torch.ones(3)
        with pytest.raises(AssertionError, match="needs a CPU tensor"):
            on_gpu.numpy()


def test_tanet_agrees_with_the_cpu(run_on_both_devices, lower_teeth):
    results = run_on_both_devices(lambda device: arrange(lower_teeth, device=device))
    on_cpu, on_gpu = (lower_teeth.moved(result.setups[0].transforms).meshes for result in results)
    assert max(np.abs(on_cpu[fdi].points - on_gpu[fdi].points).max() for fdi in on_cpu) < 0.05


def test_toothinpaintor_agrees_with_the_cpu(run_on_both_devices, lower_teeth):
    on_cpu, on_gpu = run_on_both_devices(lambda device: inpaint(lower_teeth, device=device))
    for fdi, tooth in on_cpu.teeth.items():
        assert KDTree(tooth.mesh.points).query(on_gpu.teeth[fdi].mesh.points)[0].mean() < 0.02


def test_scan_network_agrees_with_the_cpu(run_on_both_devices, patient):
    scan = build_synthetic_scan(patient, "lower")
    on_cpu, on_gpu = run_on_both_devices(lambda device: segment_scan(scan, device=device))
    assert (on_cpu.labels == on_gpu.labels).mean() > 0.995


def test_panoramic_network_agrees_with_the_cpu(run_on_both_devices, whole_teeth):
    image, _ = simulate_panoramic(whole_teeth)
    on_cpu, on_gpu = run_on_both_devices(lambda device: segment_panoramic(image, device=device))
    assert on_cpu.outlines.keys() == on_gpu.outlines.keys()
    assert min(compute_dice(outline, on_gpu.outlines[fdi]) for fdi, outline in on_cpu.outlines.items()) > 0.98
