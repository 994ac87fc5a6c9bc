"""Fit the aquifer study, and write its checkpoint, report and maps.

    python pipelines/aquifer.py

This is `lognormal-uq fit` and `lognormal-uq report` in Python, followed by two questions that a
hydrogeologist would put to the surrogate. A second run reuses the checkpoint.
"""

import argparse
from pathlib import Path

import lognormal_uq as lq

STUDY = Path(__file__).parent.parent / "data" / "aquifer" / "study.toml"
WELL, LOWEST_HEAD = "OW-05", 99.7  # metres


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tol", type=float, help="instead of the study's")
    parser.add_argument("--output", type=Path, default=Path("results/aquifer.h5"))
    arguments = parser.parse_args()

    options = {} if arguments.tol is None else {"tol": arguments.tol}
    surrogate = lq.read_study(STUDY).fit(checkpoint=arguments.output, **options)
    errors = [lq.mesh_error(surrogate), lq.mode_error(surrogate)]
    print(surrogate.report, "", *errors, sep="\n")

    page, maps = (arguments.output.with_suffix(suffix) for suffix in (".html", ".vtu"))
    lq.write_report(page, surrogate, title="Valley aquifer", errors=errors)
    lq.write_vtu(maps, surrogate)

    low = 1 - surrogate.exceedance(LOWEST_HEAD)[surrogate.names.index(WELL)]
    print(f"\nprobability of a head below {LOWEST_HEAD} m at {WELL}: {low:.3f}")
    losing = 1 - surrogate.exceedance(0.0)[surrogate.names.index("river gain")]
    print(f"probability that the river loses water: {losing:.3f}")
    print(f"\nWrote {arguments.output}, {page} and {maps}")


if __name__ == "__main__":
    main()
