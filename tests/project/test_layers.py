"""Imports point down the layers only. docs/architecture.md says what each is for."""

import ast
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]

# From the bottom. A module belongs to the longest name that it starts with.
LAYERS = [
    ["errors", "arguments", "progress", "children", "threads", "callers", "identity"],
    ["engine"],
    ["format"],
    ["storage"],
    ["split_syntax", "splits", "planner", "contents"],
    ["reading"],
    ["writing"],
    ["recovery"],
    ["pipeline"],
    ["interop"],
    ["opening", "upkeep"],
    ["interop.conversion", "interop.preview", "config"],
    ["integrations"],
    ["__init__", "__main__"],
]

# Other libraries look for these methods on the object itself, and convert(ray=) names its runner.
# Each is imported only inside the call.
UPWARD = {
    ("pipeline.dataset", "interop.preview"),
    ("pipeline.dataset", "integrations"),
    ("interop.conversion.converting", "integrations"),
}


def place(module):
    names = [(name, n) for n, layer in enumerate(LAYERS) for name in layer]
    return max(
        (pair for pair in names if f"{module}.".startswith(f"{pair[0]}.")),
        key=lambda pair: len(pair[0]),
    )


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_point_down():
    upward = set()
    for path in (ROOT / "recordio").rglob("*.py"):
        module = ".".join(path.relative_to(ROOT / "recordio").with_suffix("").parts)
        for target in imports(path):
            package, _, name = target.partition(".")
            assert package not in ("cli", "recordio_cli", "benchmarks"), module
            if package == "recordio" and place(name or "__init__")[1] > place(module)[1]:
                upward.add((module, place(name or "__init__")[0]))
    assert upward == UPWARD


def test_reading_and_writing_load_no_optional_library(tmp_path):
    program = """
import sys, recordio
recordio.write("data", [{"a": 1}], compression="zstd")
list(recordio.open("data").shuffle().batch(1))
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    heavy = {"asyncio", "fsspec", "ml_dtypes", "multiprocessing", "PIL", "pyarrow", "rich", "typer"}
    assert heavy.isdisjoint(loaded.split())
