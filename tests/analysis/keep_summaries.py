"""The runs whose summary.json is kept. As a script, it writes those that the format lacks."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import nearfar

KEPT = Path(__file__).parent / "kept_summaries"
GOALS = ("classify", "regress", "survival", "search", "cluster", "visualize")


def analysis(goal):
    rng, side = np.random.default_rng(1), np.arange(90) % 2
    X = rng.normal(size=(90, 8)) * 0.7 ** np.arange(8) + 5 * side[:, None]
    X[:, 7] = 1
    noise = rng.normal(size=90)
    y = {"classify": np.where(X[:, 0] + 2 * noise > 2.5, "high", "low"), "regress": X[:, 0] + noise}
    y["survival"] = pd.DataFrame({"time": np.exp(y["regress"] / 3), "event": np.arange(90) % 5 > 0})
    return nearfar.analyze(X, y.get(goal), goal=goal)


if __name__ == "__main__":
    for goal in GOALS:
        summary = analysis(goal).to_dict()
        path = KEPT / f"format{summary['format']}" / f"{goal}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists():
            path.write_text(json.dumps(summary, ensure_ascii=False) + "\n", encoding="utf-8")
