"""python -m benchmarks [NAME…]"""

import argparse
import os
import platform
from importlib import import_module

NAMES = (
    "scoring",
    "evaluation",
    "reader",
    "scorecard",
    "tune",
    "gamma",
    "timing",
    "free_recall",
    "fitting",
    "optima",
    "likeness",
    "tuning_targets",
    "calibration",
    "reading",
    "pages",
    "generation",
    "validity",
    "gaps",
    "training",
    "gpu",
    "load",
    "runner",
    "faults",
)

parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Run on a machine that is otherwise idle.")
parser.add_argument("names", nargs="*", choices=NAMES, help="all of them, by default")
names = parser.parse_args().names or NAMES
print(f"{platform.platform()}, {os.process_cpu_count()} cores, Python {platform.python_version()}")
for name in names:
    benchmark = import_module(f"benchmarks.{name}")
    print(f"\n## {name}\n\n{benchmark.__doc__}\n", flush=True)
    benchmark.main()
