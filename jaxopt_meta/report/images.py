"""Figures as PNG and PDF."""

import base64
import io
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from jaxopt_meta.report.document import Picture
from jaxopt_meta.study import files

_DPI = 200
_TRUETYPE = 42  # publishers refuse matplotlib's default Type 3 fonts


def save(pictures: Iterable[Picture], notice: str, folder: Path) -> dict[str, str]:
    """Write each in both formats. Returns smaller PNGs in base 64 by name, for the page."""
    with ThreadPoolExecutor(1) as encoder:  # the PNGs are compressed while the next figure is drawn
        saving = {each.name: encoder.submit(_save, *_drawn(each, notice), folder / each.name) for each in pictures}
    return {name: saved.result() for name, saved in saving.items()}


def _drawn(picture: Picture, notice: str) -> tuple[Image.Image, bytes]:
    """As pixels, and as a PDF."""
    figure, pdf = picture.draw(), io.BytesIO()
    if notice:
        figure.text(0.005, 0.003, notice, fontsize=6, color="#b00020", va="bottom", wrap=True)
        if figure.get_constrained_layout():
            room = 0.22 / figure.get_figheight()
            figure.set_layout_engine("constrained", rect=(0, room, 1, 1 - room))
    for axis in (axis for panel in figure.axes for axis in (panel.xaxis, panel.yaxis) if not axis.get_label_text()):
        axis.set_label_coords(0, 0)  # or all ticks are measured again, to place a label that is empty
    figure.set_dpi(_DPI)
    (canvas := FigureCanvasAgg(figure)).draw()
    pixels = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    figure.set_layout_engine(None)  # the PDF keeps this layout
    with matplotlib.rc_context({"pdf.fonttype": _TRUETYPE}):
        figure.savefig(pdf, format="pdf", dpi=_DPI, metadata={"CreationDate": None})
    return pixels, pdf.getvalue()


def _save(pixels: Image.Image, pdf: bytes, stem: Path) -> str:
    """Write it as PNG and PDF. Returns a smaller PNG in base 64, for the page."""
    pixels.save(png := io.BytesIO(), "png", dpi=(_DPI, _DPI))
    files.write(stem.with_suffix(".png"), png.getvalue())
    files.write(stem.with_suffix(".pdf"), pdf)
    pixels.quantize(256, Image.Quantize.FASTOCTREE).save(small := io.BytesIO(), "png")
    return base64.b64encode(small.getvalue()).decode()
