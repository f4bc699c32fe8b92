"""Looking at data: a self-contained page, and a short form of it for notebooks."""

from recordio.interop.preview.page import notebook_html, page_html
from recordio.interop.preview.sampling import sample_path

__all__ = ["notebook_html", "page_html", "sample_path"]
