"""One offline HTML file, in which users' text stays text."""

import base64
import io
import warnings
from collections.abc import Iterable
from functools import cache
from typing import Any

import jinja2
from markupsafe import Markup
from matplotlib.figure import Figure

from nearfar._report.style import styled
from nearfar._report.words import number

#: Of rasterised layers, such as thousands of points.
DPI = 200


def render(template: str, **context: Any) -> str:
    return _environment().get_template(template).render(**context)


@styled
def picture(figure: Figure, alt: str, hover: Iterable[tuple[float, float, str]] = ()) -> Markup:
    """Embed a figure. ``hover`` gives x, y and the text to show there, on its first axes."""
    svg = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser has its own fonts.
        figure.savefig(svg, format="svg", dpi=DPI, metadata={"Date": None, "Creator": None})
    to_share = figure.axes[0].transData + figure.transFigure.inverted()
    spots = [(*(100 * to_share.transform((x, y))), text) for x, y, text in hover]
    data = base64.b64encode(svg.getvalue()).decode()
    return Markup(render("picture.html", data=data, alt=alt, spots=spots))


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("nearfar._report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = number
    return environment
