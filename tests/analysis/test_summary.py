"""summary.json keeps every released field with its type, and within a format its meaning."""

import json

import pytest
from analysis.keep_summaries import GOALS, KEPT, analysis


def broken_fields(released, now, path=""):
    """Yield the released fields that are gone, have become null, or have changed their type."""
    if isinstance(released, dict) and isinstance(now, dict):
        for key, value in released.items():
            if key not in now:
                yield f"{path}.{key}"
            else:
                yield from broken_fields(value, now[key], f"{path}.{key}")
    elif isinstance(released, list) and isinstance(now, list):
        if released and not now:
            yield path
        for old, new in zip(released[:1], now, strict=False):
            yield from broken_fields(old, new, path)
    elif released is not None and type(released) is not type(now):
        yield path


def nulled(value):
    return {key: nulled(item) for key, item in value.items()} if isinstance(value, dict) else None


def kept(goal, number=1):
    return json.loads((KEPT / f"format{number}" / f"{goal}.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("goal", GOALS)
def test_a_run_of_the_release_gives_the_same_summary_today(goal, tmp_path):
    analysis(goal).save(tmp_path)
    now = json.loads((tmp_path / "summary.json").read_text())
    released = kept(goal, 1 if (KEPT / "format1" / f"{goal}.json").exists() else 2)
    for summary in (released, kept(goal, now["format"])):
        assert list(broken_fields(summary, now)) == []
    if goal == "classify":  # Format 1 scored by plain accuracy, which is now among the details.
        assert now["measure"] == "balanced accuracy"
        now |= {"measure": "accuracy", "score": now["details"]["accuracy"]}
        now["interval"] = now["details"]["accuracy_interval"]
    for field in ("goal", "measure", "data"):
        assert now[field] == released[field]
    for field in ("relative_variance", "relative_contrast", "hubness", "n_samples", "verdict"):
        assert now["diagnosis"][field] == pytest.approx(released["diagnosis"][field])
    low, high = released["interval"]  # Other folds may be drawn.
    assert now["score"] == pytest.approx(released["score"], abs=high - low)
    assert now["interval"][0] <= now["score"] <= now["interval"][1]
    assert f"Goal: {goal}" in (tmp_path / "report.html").read_text()


def test_the_guard_notices_nulls_gaps_and_other_types():
    released = kept("classify")
    assert {".score", ".details.error", ".candidates"} < set(
        broken_fields(released, nulled(released))
    )
    changed = released | {"score": "0.9", "details": {}, "interval": []}
    assert {".score", ".details.error", ".interval"} < set(broken_fields(released, changed))
