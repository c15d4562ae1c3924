import os

import pytest
from sessions import write_study


@pytest.mark.parametrize("sandbox", [True, False])
def test_a_flood_of_memory_or_processes_is_an_outcome(study, provider, sandbox):
    program = """
        case = sys.argv[1]
        # No process passes the limit alone, and what they share counts once.
        shared = b"x" * (40 * 2**20)
        for _ in range(12 if case == "too_many_processes" else 3):
            if not os.fork():
                own = b"x" * (30 * 2**20) if case == "too_much_memory" else b""
                time.sleep(30)
                os._exit(0)
        time.sleep(1 if case == "ok" else 30)
        print("done")
    """
    cases = ("ok", "too_much_memory", "too_many_processes")
    limits = {"memory_mb": 110, "processes": 8}
    write_study(study, provider.endpoint(), program, cases, worlds=2, limits=limits, sandbox=sandbox)
    rows = study.play()["jobs"]
    assert [row["status"] for row in rows] == [row["case"] for row in rows]
    assert {row["status"] for row in rows} == set(cases)


@pytest.fixture
def machine(monkeypatch):
    """Sets the load of a large machine, of which the job has one core."""
    monkeypatch.setattr(os, "cpu_count", lambda: 10**6)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0}, raising=False)
    return lambda load: monkeypatch.setattr(os, "getloadavg", lambda: (load, load, load))


@pytest.mark.parametrize(("load", "sleep_s", "status"), [(0.5, 60, "time_limit"), (1000, 2, "ok")])
def test_the_time_limit_grows_with_the_load(study, provider, machine, load, sleep_s, status):
    machine(load)
    program = f"time.sleep({sleep_s}); print('done')"
    write_study(study, provider.endpoint(), program, limits={"seconds": 1}, sandbox=False)
    assert {row["status"] for row in study.play()["jobs"]} == {status}


@pytest.mark.parametrize(("load", "wait_s", "said"), [(0.5, 60, "it came"), (10**5, 1, "not yet")])
def test_the_quiet_before_a_line_of_input_grows_with_the_load(study, provider, machine, load, wait_s, said):
    machine(load)
    program = f"""
        import select
        os.read(0, len("first\\n"))
        print("it came" if select.select([0], [], [], {wait_s})[0] else "not yet")
    """
    write_study(study, provider.endpoint(), program, input=["first", "second"], quiet_s=0.01, sandbox=False)
    assert {row["said"] for row in study.play()["jobs"]} == {said}
