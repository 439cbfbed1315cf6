"""The splitter and the compiled number parser, against Python's own."""

import csv
import io
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearfar._io.text.grid import split_text
from nearfar._io.text.numbers import interpret, read_cells


def parsed(texts):
    return split_text("\n".join(texts), Path("test"), "\t", ".").values[:, 0]


@pytest.mark.parametrize("form", ["{!r}", "{:.18e}", "{:.6f}", "{:.15g}", "{:.25g}", "{:+.3E}"])
def test_every_number_is_the_float_that_python_reads(form):
    rng = np.random.default_rng(0)
    ordinary = rng.normal(size=20_000) * 10.0 ** rng.integers(-25, 25, 20_000)
    any_bits = rng.integers(0, 0x7FE << 52, 5_000).view(np.float64)
    texts = [form.format(value) for value in [*ordinary.tolist(), *any_bits.tolist()]]
    np.testing.assert_array_equal(parsed(texts), [float(text) for text in texts])


def test_numbers_at_and_beside_the_midpoint_of_two_floats_round_correctly():
    values = np.random.default_rng(1).uniform(1, 1000, 2000).tolist()
    middles = [(Decimal(v) + Decimal(np.nextafter(v, np.inf))) / 2 for v in values]
    texts = [f"{middle:.19g}" for middle in middles] + [str(2**53 + k) for k in range(1, 200)]
    texts += ["9007199254740993e-1", "1e23", "4503599627370496.5", "4503599627370497.5", "-0.0"]
    np.testing.assert_array_equal(parsed(texts), [float(text) for text in texts])


@pytest.mark.parametrize("mark", ".,")
def test_the_compiled_parser_agrees_with_the_plain_one_wherever_it_decides(mark):
    rng = np.random.default_rng(2)
    decided = 0
    for _ in range(5000):
        text = "".join(rng.choice(list("00123456789+-.,eE_"), rng.integers(1, 8)))
        if not np.isnan(value := read_cells(text, "\t", mark)[0][0]):
            assert value == interpret(text, mark)[0], text
            decided += 1
    assert decided > 1000


@given(
    st.lists(st.lists(st.text('ab1 ",;é', max_size=5), min_size=2, max_size=4), min_size=1),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_the_csv_module_writes_is_split_into_the_same_cells(rows, separator, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting, lineterminator="\n").writerows(rows)
    grid = split_text(text.getvalue(), Path("test"), separator, ".")
    assert [grid.row(r) for r in range(len(grid.kinds))] == [[c.strip() for c in r] for r in rows]
