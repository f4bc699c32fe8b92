"""Runs every fuzzer on an engine built with AddressSanitizer and UBSan, in build/asan.

    python tests/fuzz/run.py --seconds 20 --seed 1     short and seeded
    python tests/fuzz/run.py --seconds 600             long; its corpus is kept for the next

A failing input is saved under build/fuzz. Pass it to its fuzzer to run it again.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
SANITIZED = ROOT / "build" / "asan"
FINDINGS = ROOT / "build" / "fuzz"
COMPILER = {
    "CC": "gcc -fsanitize=address,undefined -fno-sanitize-recover=all",
    # Unoptimised, it builds several times faster, and no faulty read is optimised away.
    "CFLAGS": "-O0 -fno-wrapv",
    # With no runtime: gcc's would take the place of libFuzzer's hooks, and leave it blind.
    "LDSHARED": "gcc -shared",
}
# By default, most of the time goes to noting the stack at each of Python's allocations.
ASAN_OPTIONS = "detect_leaks=0:abort_on_error=1:malloc_context_size=0:quarantine_size_mb=16"


def build():
    """A copy of the source, so that the ordinary build stays as it is."""
    for stale in SANITIZED.glob("recordio/**/*.py"):
        stale.unlink()
    skip = shutil.ignore_patterns("*.so", "__pycache__")
    for folder in ("recordio", "cli"):
        shutil.copytree(ROOT / folder, SANITIZED / folder, ignore=skip, dirs_exist_ok=True)
    if (ROOT / "build" / "cython").is_dir():  # the C that Cython made for the ordinary build
        shutil.copytree(ROOT / "build/cython", SANITIZED / "build/cython", dirs_exist_ok=True)
    for name in ("pyproject.toml", "setup.py", "README.md", "LICENSE"):
        shutil.copy2(ROOT / name, SANITIZED)
    command = [sys.executable, "setup.py", "-q", "build_ext", "--inplace"]
    subprocess.run(command, cwd=SANITIZED, env=os.environ | COMPILER, check=True)


def sanitized_environment():
    runtime = Path(find_spec("atheris").origin).parents[1] / "asan_with_fuzzer.so"
    environment = os.environ | {
        "LD_PRELOAD": str(runtime),
        "ASAN_OPTIONS": ASAN_OPTIONS,
        "UBSAN_OPTIONS": "abort_on_error=1",
        "PYTHONMALLOC": "malloc",  # or small objects would hide in Python's own arenas
        "PYTHONPATH": str(SANITIZED),
        "RECORDIO_ENGINE": "compiled",
    }
    probe = "from recordio.engine.native import gather; print(gather.__file__)"
    command = [sys.executable, "-P", "-c", probe]
    kernel = Path(subprocess.check_output(command, env=environment, text=True).strip())
    if SANITIZED not in kernel.parents or b"__asan_report" not in kernel.read_bytes():
        sys.exit(f"{kernel} is not the sanitized build.")
    return environment


def passes(fuzzer, seconds, seed, environment):
    with tempfile.TemporaryDirectory() as scratch:
        corpus = Path(scratch, "corpus") if seed else FINDINGS / fuzzer.stem
        corpus.mkdir(exist_ok=True)
        flags = [f"-max_total_time={seconds}", f"-seed={seed}", "-max_len=2048", "-timeout=60"]
        flags += ["-len_control=20", "-rss_limit_mb=2048"]
        flags += [f"-artifact_prefix={FINDINGS / fuzzer.stem}-"]
        result = subprocess.run(
            [sys.executable, fuzzer, corpus, *flags],
            env=environment | {"TMPDIR": scratch, "PYTHONHASHSEED": str(seed or "random")},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
    # A fuzzer that sees no coverage drops its seeds, and passes without having tested anything.
    done = re.search(r"#(\d+)\s+DONE\s+cov: (\d+)", result.stdout)
    if result.returncode or not done:
        print(
            f"{fuzzer.stem} failed, or saw no coverage:",
            *result.stdout.splitlines()[-45:],
            sep="\n",
        )
        return False
    print(f"{fuzzer.stem}: {done[1]} runs reached {done[2]} branches", flush=True)
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seconds", type=int, default=600, help="divided among the fuzzers")
    parser.add_argument("--seed", type=int, default=0, help="0 picks one")
    parser.add_argument("names", nargs="*", help="such as shard; by default all")
    options = parser.parse_args()
    fuzzers = [HERE / f"fuzz_{name}.py" for name in options.names] or sorted(HERE.glob("fuzz_*.py"))
    FINDINGS.mkdir(parents=True, exist_ok=True)
    build()
    environment, seconds = sanitized_environment(), max(1, options.seconds // len(fuzzers))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        runs = [pool.submit(passes, each, seconds, options.seed, environment) for each in fuzzers]
    sys.exit(0 if all(run.result() for run in runs) else 1)


if __name__ == "__main__":
    main()
