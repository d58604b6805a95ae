"""Runs the installed command in an empty folder, to show any file or dependency that the package lacks."""

import argparse
import json
import os
import subprocess
import sysconfig
from pathlib import Path
from tempfile import TemporaryDirectory

COMMANDS = [
    "info",
    "demo --out run",
    "predict run new.csv --interval 0.9 --out predictions.xlsx",
    "explain run predictions.xlsx --limit 1 --out why.html",
    "compare new.csv --model grit,gin --epochs 1 --seeds 1 --set loss=mae --published zinc --out comparison",
    "tune new.csv --epochs 1 --trials 1 --out search",
]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--backend", required=True, help="the one that must serve")
expected = parser.parse_args().backend

with TemporaryDirectory() as scratch:
    chains = (f"{'C' * length}O,{length / 7:.2f}" for length in range(1, 21))
    Path(scratch, "new.csv").write_text("\n".join(["smiles,y", *chains]))
    program = Path(sysconfig.get_path("scripts"), "gritformer")
    environment = os.environ | {"GRITFORMER_CACHE": str(Path(scratch, "cache"))}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # or every command would compile torch's source anew
    for command in COMMANDS:
        print(f"\n$ gritformer {command}", flush=True)
        subprocess.run([program, *command.split()], cwd=scratch, env=environment, check=True)
    if (found := json.loads(Path(scratch, "run/metrics.json").read_bytes())["backend"]) != expected:
        raise SystemExit(f"The demo ran on the backend {found}, not on {expected}.")
