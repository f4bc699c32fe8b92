"""torch's random numbers in `map` processes."""

import pytest
from support.scripts import run_script

pytest.importorskip("torch")


def test_each_process_and_loop_draws_its_own_numbers(tmp_path):
    code = """
        import multiprocessing, recordio, torch

        def draw(record):
            return torch.rand((), dtype=torch.float64).item()

        multiprocessing.set_start_method("fork")
        torch.manual_seed(0)
        noise = recordio.source(range(64)).map(draw, processes=3)
        print(len({*noise, *noise}))
    """
    assert run_script(code, tmp_path) == "128"


def test_a_fork_while_a_thread_draws_does_not_hang(tmp_path):
    code = """
        import multiprocessing, os, threading, time, warnings, recordio, torch

        def draw():
            noise = torch.empty(10**7)
            while True:
                noise.uniform_()

        multiprocessing.set_start_method("fork")
        threading.Thread(target=draw, daemon=True).start()
        os.register_at_fork(before=lambda: time.sleep(0.01))  # lets the thread take torch's lock
        with warnings.catch_warnings(record=True) as said:
            for attempt in range(50):
                assert list(recordio.source([-1, -2]).map(abs, processes=1)) == [1, 2]
                if told := any("seed=" in str(warning.message) for warning in said):
                    break
        print(told, flush=True)
        os._exit(0)
    """
    assert run_script(code, tmp_path) == "True"
