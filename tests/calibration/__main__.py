"""Try every claim at full size, and print the table of docs/calibration.md.

With names as arguments, only those experiments run. The status is 1 if a limit is passed.
"""

import argparse
import sys

import numpy as np
from joblib import Parallel, delayed

from calibration import claims

HEADING = "| claim | runs | wrong | worst family | power |\n|---|---|---|---|---|"


def run(name, family, seed):
    (experiment,) = (one for one in claims.experiments() if one.name == name)
    return family, experiment.run(family, seed)


def width(misses):
    """Return how many times as wide the intervals are as they need be to cover 90%."""
    return 1 / np.quantile([miss.reach for miss in misses], 1 - claims.MISSES)


def row(claim, values):
    """Return a claim's line of the table, and the limits that it passes."""
    power = values.pop(None, None)
    every = np.concatenate(list(values.values()))
    worst = max(values, key=lambda family: np.mean(values[family]))
    rate, most = every.mean(), np.mean(values[worst])
    limits = {
        "too few runs": len(every) < claims.RUNS,
        "too few runs in a family": min(map(len, values.values())) < claims.FAMILY_RUNS,
        "wrong too often": rate > (claims.MISSES if claim.interval else claims.OVERALL),
        f"wrong too often on {worst}": not claim.interval and most > claims.IN_A_FAMILY,
    }
    share = (lambda miss: f"covers {1 - miss:.1%}") if claim.interval else "{:.1%}".format
    cells = [claim.text, f"{len(every):,}", share(rate), f"{share(most)} ({worst})"]
    cells.append("" if power is None else share(np.mean(power)))
    if isinstance(values[worst][0], claims.Miss):
        cells[-1] = f"width {width([miss for own in values.values() for miss in own]):.2f}"
    return f"| {' | '.join(cells)} |", [f"{claim.text}: {text}" for text in limits if limits[text]]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--runs", type=int, help="of each family, for a trial")
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--jobs", type=int, default=-1)
    asked, failures = parser.parse_args(), []
    print(HEADING)
    for one in claims.experiments():
        if asked.names and one.name not in asked.names:
            continue
        seeds = range(asked.first_seed, asked.first_seed + (asked.runs or one.runs))
        jobs = [(f, seed) for seed in seeds for f in [*one.families, *[None] * bool(one.find)]]
        runs = Parallel(asked.jobs, verbose=1)(delayed(run)(one.name, *job) for job in jobs)
        for claim, values in claims.by_claim(runs).items():
            rates = {family or "signal": f"{np.mean(v):.3f}" for family, v in values.items()}
            print(f"{one.name}, {claim.text}: {rates}", file=sys.stderr)
            for family, own in values.items():
                if isinstance(own[0], claims.Miss):
                    print(f"  {family}: width {width(own):.2f}", file=sys.stderr)
            line, failed = row(claim, values)
            print(line, flush=True)
            failures += failed
        if one.signal:
            print(f"{one.name}: the signal is {one.signal}", file=sys.stderr)
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
