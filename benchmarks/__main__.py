"""Run the benchmarks that are named on the command line, or the usual ones, and print their tables in Markdown."""

import argparse
import importlib
import os
from pathlib import Path

SUITES = sorted({file.stem for file in Path(__file__).parent.glob("[a-z]*.py")} - {"inputs", "timing"})

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}")
names = parser.parse_args().suites or [name for name in SUITES if name not in ("gpu", "learned")]
if strangers := set(names) - set(SUITES):
    parser.error(f"unknown suite {strangers.pop()}")

# These hold OpenBLAS to an old processor's kernels, which would flatter us. NumPy reads them as it is imported.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

for name in names:
    importlib.import_module(f"benchmarks.{name}").run()
    print()
