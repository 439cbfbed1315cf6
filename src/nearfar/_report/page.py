"""One offline HTML file, in which users' text stays text."""

import base64
import io
import warnings
from typing import Any

import jinja2
from markupsafe import Markup

from nearfar._core.files import legible
from nearfar._report.style import Plot, styled
from nearfar._report.words import number

#: Of rasterised layers, such as thousands of points.
DPI = 200
TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("nearfar._report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render(template: str, **context: Any) -> str:
    return legible(TEMPLATES.get_template(template).render(**context))


@styled
def picture(plot: Plot) -> Markup:
    """Embed a figure, with the names to show on hover over its first axes."""
    figure, svg = plot.figure, io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser has its own fonts.
        figure.savefig(svg, format="svg", dpi=DPI, metadata={"Date": None, "Creator": None})
    to_share = figure.axes[0].transData + figure.transFigure.inverted()
    spots = [(*(100 * to_share.transform((x, y))), text) for x, y, text in plot.hover]
    data = base64.b64encode(svg.getvalue()).decode()
    return Markup(render("picture.html", data=data, alt=plot.title, spots=spots))


TEMPLATES.filters.update(number=number, picture=picture)
