"""Time until a job's clusters and pools are ready, with and without stockouts."""

import argparse
import sys
from pathlib import Path

from benchmarks.report import judge
from benchmarks.stockouts import clusters, pools


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.stockouts", description=__doc__)
    parser.add_argument("--only", choices=("clusters", "pools"), help="run one part")
    parser.add_argument("--chart", type=Path, metavar="PATH", help="draw a chart, as .svg or .png")
    options, targets = parser.parse_args(), []
    if options.only != "pools":
        targets += clusters.run(options.chart)
    if options.only != "clusters":
        targets += pools.run()
    return judge(targets)


if __name__ == "__main__":
    sys.exit(main())
