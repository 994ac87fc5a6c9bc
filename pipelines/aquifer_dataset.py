"""Make an inversion-ready dataset for the aquifer study.

    python pipelines/aquifer_dataset.py

Each sample is a possible aquifer: its y, the heads and flows that it gives, the same with
measurement noise, and their Jacobians, from which `aquifer_inversion.py` fits a surrogate.
"""

import argparse
from pathlib import Path

import numpy as np

import lognormal_uq as lq

STUDY = Path(__file__).parent.parent / "data" / "aquifer" / "study.toml"
HEAD_NOISE = 0.02  # metres
FLOW_NOISE = 0.1  # of the flow at the mean field


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--samples", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", type=Path, default=Path("results/aquifer_dataset.h5"))
    arguments = parser.parse_args()

    model = lq.read_study(STUDY).model
    is_head = [name.startswith("OW-") for name in model.names]
    noise_std = np.where(is_head, HEAD_NOISE, FLOW_NOISE * np.abs(model(np.zeros(model.n_modes))))
    dataset = lq.write_dataset(
        arguments.output,
        model,
        arguments.samples,
        seed=arguments.seed,
        jacobians=True,
        noise_std=noise_std,
    )
    print(dataset)


if __name__ == "__main__":
    main()
