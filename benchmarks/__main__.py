"""Runs the named benchmarks, or all of them. Exits 1 if any misses a target."""

import argparse
import subprocess
import sys

NAMES = (
    *("stockouts", "startup", "plugin", "signals", "stalls", "wait", "drain"),
    *("janitor", "crowded_bucket", "networks", "leftovers", "job_end", "spares", "fleet", "scale"),
)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
    names = parser.parse_args().names or NAMES
    if unknown := [name for name in names if name not in NAMES]:
        parser.error(f"there is no benchmark {unknown[0]}; choose from {', '.join(NAMES)}")
    failed = []
    for name in names:
        print(f"## {name}\n", flush=True)
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode:
            failed.append(name)
        print(flush=True)
    print(f"Failed: {', '.join(failed)}" if failed else "Every target was met.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
