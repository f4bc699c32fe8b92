"""Builds the compiled engine. Where that fails, the package installs with the portable one."""

import os
import re
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup

NATIVE = Path("recordio/engine/native")


def extension(source: Path) -> Extension:
    """One module per .pyx file, linked with the C files whose headers it declares."""
    headers = re.findall(r'cdef extern from "(\w+)\.h"', source.read_text())
    c_files = [NATIVE / f"{name}.c" for name in headers]
    return Extension(
        ".".join(source.with_suffix("").parts),
        [str(source), *(str(path) for path in c_files if path.exists())],
        include_dirs=[str(NATIVE)],
        depends=[str(path) for path in NATIVE.glob("*.h")],
        extra_compile_args=["-g0"],
    )


extensions = cythonize(
    [extension(source) for source in sorted(NATIVE.glob("*.pyx"))],
    build_dir="build/cython",
    compiler_directives={"language_level": 3, "cdivision": True, "auto_pickle": False},
)
for module in extensions:
    module.optional = True

setup(
    packages=[*find_packages(include=["recordio*"]), "recordio_cli", "recordio_cli.commands"],
    package_dir={"recordio_cli": "cli"},
    package_data={"": ["py.typed", "*.pyi", "*.html", "*.css"]},
    include_package_data=False,
    ext_modules=extensions,
    options={"build_ext": {"parallel": os.cpu_count()}},
)
