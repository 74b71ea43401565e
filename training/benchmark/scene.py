"""Times a feature through the modules' logic, on the tests' scene: with a new worker, and then with the warm one.

Prints as JSON both times, the main thread's longest pause, and for `arrange` the time after locking a tooth. Loading
the files into the scene is not timed.
"""

import json
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from orthoteeth.arrangement.plan import Plan
from orthoteeth.scene import nodes
from orthoteeth.scene.jobs import SceneJob
from training.benchmark import inputs
from training.datasets import REPOSITORY_ROOT

_POLL_S = 0.03  # as a panel does
_LOCKED_TOOTH = 13


def main() -> None:
    feature, device, *paths = sys.argv[1:]
    sys.path.insert(0, str(REPOSITORY_ROOT / "Testing"))
    with TemporaryDirectory() as directory:
        application = import_module("stand_ins.mrml").MrmlApplication(Path(directory))
        runs = []
        for _ in range(2):
            application.scene.Clear(0)
            action = _prepare_action(application, feature, device, [*map(Path, paths)])
            runs.append(_time_job(action))
        if feature == "arrange":
            runs.append(_time_job(partial(action, Plan(lock=frozenset({_LOCKED_TOOTH})))))
    seconds, pauses = zip(*runs, strict=True)
    print(json.dumps([*seconds[:2], max(pauses), *seconds[2:]]))


def _prepare_action(application: Any, feature: str, device: str, paths: Sequence[Path]) -> Callable[..., SceneJob]:
    """Load the inputs, and return the call that the panel's button makes."""
    name = "ToothInpainting" if feature in ("panoramic", "inpaint", "compare") else "ToothArrangement"
    logic = getattr(
        import_module("stand_ins.desktop").load_module(REPOSITORY_ROOT / name / f"{name}.py"), f"{name}Logic"
    )()
    teeth, *others = (inputs.make_crowns(False),) if feature == "panoramic" else paths
    logic.select(_load_node(application, teeth)).set_value("device", device)
    given = [_load_node(application, path) for path in others]
    match feature:
        case "panoramic":
            return partial(logic.outline, *paths)
        case "compare":
            return partial(logic.compare, *given, as_given=True)
        case "movement":
            return partial(logic.measure_movement, *given)
    return getattr(logic, "segment" if feature in ("scan", "merged") else feature)


def _load_node(application: Any, path: Path) -> Any:
    """Load `path` as a model, a labelmap volume, or a subject hierarchy folder of models."""
    if path.suffix == ".stl":
        return application.logics["Models"].AddModel(str(path))
    if path.is_file():
        return application.logics["Volumes"].AddArchetypeVolume(str(path), path.name, 1)
    tree = nodes.get_hierarchy()
    folder = nodes.add_folder(path.name, tree.GetSceneItemID())
    for file in sorted(path.glob("*.stl")):
        tree.SetItemParent(tree.GetItemByDataNode(_load_node(application, file)), folder)
    return folder


def _time_job(start_job: Callable[[], SceneJob]) -> tuple[float, float]:
    start = time.perf_counter()
    job = start_job()
    pauses = [time.perf_counter() - start]
    while not job.done:
        time.sleep(_POLL_S)
        before = time.perf_counter()
        job.poll()
        pauses.append(time.perf_counter() - before)
    job.wait()  # raises its error
    return time.perf_counter() - start, max(pauses)


if __name__ == "__main__":
    main()
