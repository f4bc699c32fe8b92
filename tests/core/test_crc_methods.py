"""Each way of computing a CRC, those that this machine's CPU wouldn't choose too."""

import shutil
import subprocess
from pathlib import Path

import pytest

CHECK = Path(__file__).with_name("crc32c_check.c")
NATIVE = Path(__file__).parents[2] / "recordio" / "engine" / "native"


@pytest.mark.parametrize(
    ("method", "compiler", "emulator"),
    [
        (None, ["cc"], []),
        ("table", ["cc", "-DRIO_CRC32C_BY_TABLE"], []),
        ("armv8", ["aarch64-linux-gnu-gcc", "-static"], ["qemu-aarch64"]),
    ],
)
def test_each_method_matches_the_definition(tmp_path, method, compiler, emulator):
    for program in compiler[:1] + emulator:
        if not shutil.which(program):
            pytest.skip(f"{program} is absent")
    sources = [f"-I{NATIVE}", CHECK, NATIVE / "crc32c.c"]
    subprocess.run([*compiler, "-O2", *sources, "-o", tmp_path / "check"], check=True)
    chosen = subprocess.check_output([*emulator, tmp_path / "check"], text=True).strip()
    assert chosen in ([method] if method else ["sse4.2", "armv8", "table"])
