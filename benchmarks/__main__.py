"""Measure HDANet beside baselines, and print Markdown tables. Run it on an idle machine."""

import argparse
import tempfile
from pathlib import Path

import torch

from benchmarks import auto, custom, encoders, gpu, host, interfaces, networks, options, quality, rivals, sizes
from benchmarks.inputs import Inputs
from hdanet.library import shared_engine

PARTS = {
    part.__name__: part
    for part in (
        *(networks.engine, rivals.rivals, networks.floor, networks.waste, quality.quality),
        *(interfaces.local, interfaces.http, interfaces.content, interfaces.latency, interfaces.growth),
        *(auto.auto, auto.choosing, custom.custom, encoders.encoders, encoders.readers),
        *(sizes.sizes, sizes.scales, options.options, host.host, gpu.gpu),
    )
}

parser = argparse.ArgumentParser(
    "python -m benchmarks",
    description=__doc__,
    epilog="\n".join(f"{name:10}{part.__doc__}" for name, part in PARTS.items()),
    formatter_class=argparse.RawDescriptionHelpFormatter,
)
parser.add_argument("parts", nargs="*", default=PARTS, help="all of them by default")
parser.add_argument("--sets", type=Path, default="../shared/benchmarks", help="holds Set5, Set14, B100 and Urban100")
parser.add_argument("--camera", type=Path, default="../shared/real", help="holds */large: crops of camera pictures")
parser.add_argument("--originals", type=Path, help="25 or more photographs to harm, in place of B100 and Urban100")
parser.add_argument("--seed", type=int, default=0, help="chooses the photographs and the random sizes")
args = parser.parse_args()
if unknown := set(args.parts) - set(PARTS):
    parser.error(f"there is no part named {', '.join(unknown)}")
if args.parts == ["gpu"]:  # it makes its own pictures
    raise SystemExit(gpu.gpu())
if not (args.sets / "Urban100").is_dir():
    parser.error(f"{args.sets / 'Urban100'} must be a folder of photographs, at least 512 pixels on each side")

engine = shared_engine()
device = torch.cuda.get_device_name() if engine.device == "cuda" else torch.backends.cpu.get_cpu_capability()
print(
    f"{device}, {torch.get_num_threads()} cores, {engine.runner.precision}, torch {torch.__version__}, seed {args.seed}"
)
originals = [args.originals] if args.originals else [args.sets / "B100", args.sets / "Urban100"]
with tempfile.TemporaryDirectory() as folder:
    for name in args.parts:
        PARTS[name](Inputs(args.sets / "Urban100", args.camera, Path(folder), args.seed, originals))
