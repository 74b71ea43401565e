"""The command line that all trainers share: options, the data check and the split by patient."""

import argparse
import hashlib
import pickle
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

import torch

from orthoteeth import __version__
from orthoteeth.errors import InputError
from orthoteeth.io.case_directories import get_file_states
from orthoteeth.networks.weights import BUNDLED_DIRECTORY, Weights, read_model_file, read_weights
from training import distributed
from training.datasets import DATA_DIRECTORY, RUNS_DIRECTORY
from training.loop import RunConfig

MAX_EVALUATED_PATIENTS = 40  # held-out patients on whom the finished model is run
_FINE_TUNING_FRACTION = 0.2  # of the usual rate and steps


@dataclass(frozen=True)
class TrainingSession:
    """One invocation of a trainer: its arguments, run settings and initial weights."""

    args: argparse.Namespace
    run: RunConfig
    initial_weights: Weights | None  # the model to fine-tune

    @property
    def data_paths(self) -> list[Path]:
        """The user's directories and manifests. An empty list means the public data of the bundled models."""
        return self.args.data

    def prepare_cases[Case, Prepared](
        self, cases: Mapping[str, Case], prepare: Callable[[Case], Prepared]
    ) -> dict[str, Prepared]:
        """Apply `prepare` to every case, by name. Cases that raise InputError are reported and omitted."""
        prepared = {}
        with distributed.run_rank_zero_first():
            for name, case in distributed.track_progress(cases.items(), "Checking the cases"):
                try:
                    prepared[name] = prepare(case)
                except InputError as error:
                    distributed.print_on_rank_zero(f"Left out {name}: {error}")
        distributed.print_on_rank_zero(f"{len(prepared)} of {len(cases)} cases can be used.")
        if not prepared:
            paths = _format_paths(self.data_paths or [DATA_DIRECTORY])
            raise InputError(f"No usable case was found in {paths}. See docs/training.md for the layouts.")
        if self.args.check:
            sys.exit(2 if len(prepared) < len(cases) else 0)
        return prepared

    def load_or_compute[Result](self, paths: Iterable[Path], compute: Callable[[], Result], *options: object) -> Result:
        """Return the result of `compute`, cached in the run's directory until `paths` or `options` change."""
        key = hashlib.sha256(repr((__version__, get_file_states(paths), options)).encode()).hexdigest()
        cache_path = self.run.directory / "cache" / f"{key[:32]}.pickle"
        if not cache_path.exists():
            cache_path.parent.mkdir(exist_ok=True)
            temporary_path = cache_path.with_suffix(f".{distributed.get_rank()}")
            temporary_path.write_bytes(pickle.dumps(compute()))
            temporary_path.replace(cache_path)
        return pickle.loads(cache_path.read_bytes())

    def split_patients(self, patients: Iterable[str]) -> set[str]:
        """Return the validation patients, which are chosen by a hash of their names, and list them in split.txt."""
        names = sorted(set(patients), key=lambda name: hashlib.sha256(name.encode()).digest())
        count = max(1, round(self.args.hold_out * len(names))) if self.args.hold_out else 0
        held_out = set(names[: min(count, len(names) - 1)])
        if distributed.get_rank() == 0:
            print(f"Training on {len(names) - len(held_out)} patients, and validating on {len(held_out)}.", flush=True)
            lines = [f"{'validation' if name in held_out else 'training'}\t{name}\n" for name in sorted(names)]
            (self.run.directory / "split.txt").write_text("".join(lines), encoding="utf-8")
        return held_out

    def save_model(self, weights: Weights, *companions: Weights) -> None:
        """Write the model file, on rank zero only."""
        if distributed.get_rank() == 0:
            weights.save(self.args.output, *companions)
            print(f"Wrote {self.args.output}. Use it with --model. The curves are in {self.run.directory}.")

    def report_scores(self, title: str, scores: Sequence[Mapping[str, float]]) -> None:
        """Print the means of the validation patients' `scores`, and write them to validation.txt."""
        rows = [row for row in scores if row]
        if not rows:
            return
        lines = [f"{title}, on {len(rows)} held-out patients:"]
        for name in dict.fromkeys(name for row in rows for name in row):
            lines.append(f"  {name}: {fmean(row[name] for row in rows if name in row):.3f}")
        (self.run.directory / "validation.txt").write_text("\n".join([*lines, ""]), encoding="utf-8")
        print(*lines, sep="\n")


def create_parser(description: str | None, data: str) -> argparse.ArgumentParser:
    """Create the shared options. `data` is the help text of the positional arguments."""
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add("data", nargs="*", type=Path, metavar="DATA", help=f"{data} (default: the bundled model's public data)")
    add("-o", "--output", type=Path, metavar="MODEL.npz", help="needed with DATA; otherwise the bundled model")
    add("--fine-tune", action="store_true", help="start from the bundled weights, with a fifth of the steps and rate")
    add("--from-model", type=Path, metavar="MODEL.npz", help="fine-tune this model")
    add("--steps", type=int)
    add("--rate", type=float, help="the peak learning rate")
    add("--hold-out", type=float, default=0.15, metavar="SHARE", help="of DATA's patients, for validation (0.15)")
    add("--check", action="store_true", help="check the data and stop")
    add("--work", type=Path, metavar="DIR", help="for checkpoints, curves and caches (default: MODEL-run)")
    add("--device", default="auto", choices=("auto", "cpu", "cuda"))
    return parser


def run_trainer(
    trainer: Callable[[TrainingSession], None],
    parser: argparse.ArgumentParser,
    kind: str,
    *,
    steps: int,
    rate: float,
    argv: Sequence[str] | None = None,
) -> None:
    """Parse the command line and call `trainer`. `steps` and `rate` are defaults. Bad input exits with status 2."""
    args = parser.parse_args(argv)
    if args.data and not args.output:
        parser.error("DATA requires an output path: -o MODEL.npz")
    if args.output and args.output.suffix != ".npz":
        parser.error("--output must end in .npz")
    if not 0 <= args.hold_out < 1 or any(value is not None and not value > 0 for value in (args.steps, args.rate)):
        parser.error("--steps and --rate must be positive, and --hold-out at least 0 and below 1")
    default_directory = args.output.with_name(f"{args.output.stem}-run") if args.output else RUNS_DIRECTORY / kind
    run_directory = args.work or default_directory
    args.output = args.output or BUNDLED_DIRECTORY / f"{kind}.npz"
    initial_path = args.from_model or (BUNDLED_DIRECTORY / f"{kind}.npz" if args.fine_tune else None)
    fraction = _FINE_TUNING_FRACTION if initial_path else 1
    run = RunConfig(run_directory, args.steps or round(fraction * steps), args.rate or fraction * rate)
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    try:
        if missing := [path for path in args.data if not path.exists()]:
            raise InputError(f"{_format_paths(missing)} does not exist. Check the path.")
        weights = read_weights(initial_path) if initial_path else None
        if weights and weights.kind != kind:
            raise InputError(
                f"{initial_path} is a {weights.kind} model, but this command trains {kind}. Choose another."
            )
        run_directory.mkdir(parents=True, exist_ok=True)
        with distributed.join_process_group(args.device) as device:
            fingerprint = _compute_fingerprint(args, initial_path, run_directory)
            trainer(TrainingSession(args, replace(run, device=device, fingerprint=fingerprint), weights))
    except InputError as error:
        parser.exit(2, f"{error}\n")


def _compute_fingerprint(args: argparse.Namespace, initial_path: Path | None, run_directory: Path) -> str:
    """Hash the data files' names and sizes, the split and the initial weights."""
    outputs = (run_directory.resolve(), args.output.resolve())
    files = [file for path in args.data for file in (sorted(path.rglob("*")) if path.is_dir() else [path])]
    inputs = [file for file in files if file.is_file() and not any(map(file.resolve().is_relative_to, outputs))]
    sizes = [(file.name, file.stat().st_size) for file in inputs]
    weights_hash = initial_path and read_model_file(initial_path).sha256
    return hashlib.sha256(repr((sizes, args.hold_out, weights_hash)).encode()).hexdigest()


def _format_paths(paths: Iterable[Path]) -> str:
    return ", ".join(map(str, paths))
