"""Looking at data: a self-contained page, and a short form of it for notebooks."""

from recordio.preview.page import notebook_html, page_html
from recordio.preview.sampling import sample_path

__all__ = ["notebook_html", "page_html", "sample_path"]
