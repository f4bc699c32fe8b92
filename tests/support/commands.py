"""The `recordio` command, run in this process."""

import contextlib
import io
import sys
import warnings
from typing import NamedTuple
from unittest import mock

from recordio_cli.main import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def command(*words):
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["recordio", *map(str, words)]),
        warnings.catch_warnings(action="always", category=UserWarning),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as ending:
            out.flush()
            return Outcome(ending.code, out.buffer.getvalue().decode(), err.getvalue())
    raise AssertionError("the command ended with no status")


def output_of(*words):
    status, out, err = command(*words)
    assert status == 0, err
    return out
