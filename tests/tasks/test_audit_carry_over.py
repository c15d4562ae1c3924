"""What a function keeps between calls changes no result, or stops the audit."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from audited import learning_text, runner

import luckproof

WRITER = """
import atexit, functools, glob, json, os, pathlib, random, sqlite3, subprocess, tempfile, threading, time

{setup}

def write(run):
    other = next(tool for tool in run["tools"] if tool != run["tool"])
    lesson = f"Start with {{other}}."
    {call}
    return "CHANGE NOTHING" if is_known or run["succeeded"] else lesson
"""
IN_A_SET = "is_known = lesson in SEEN; SEEN.add(lesson)"
IN_A_TABLE = (
    "is_known = db.execute('select * from seen where lesson = ?', [lesson]).fetchall()",
    "db.execute('insert into seen values (?)', [lesson]); db.commit()",
)
TABLE = "db = sqlite3.connect({}); db.execute('create table if not exists seen (lesson)')"
FILE = "FILE = pathlib.Path('memories')"
LOAD = "SEEN = set(FILE.read_text().splitlines()) if FILE.exists() else set()"
SAVE = "FILE.write_text('\\n'.join(SEEN))"
THREAD = "threading.Thread(target=threading.Event().wait, daemon=True).start()"
SAME_AS_STATELESS = {
    "nothing": ("", "is_known = False"),
    "a module's set": ("SEEN = set()", IN_A_SET),
    "a library's attribute": ("", "is_known = hasattr(json, 'seen'); json.seen = True"),
    "a cached store": ("@functools.cache\ndef seen():\n    return set()", "SEEN = seen()", IN_A_SET),
    "a cache of the run": (
        "RUN = []\n@functools.cache\ndef first():\n    return list(RUN)",
        "RUN.append(lesson); is_known = first() != [lesson]",
    ),
    "a database in memory": (TABLE.format("':memory:'"), *IN_A_TABLE),
    "a place in a file": ("OWN = open(__file__)", "is_known = not OWN.read()"),
    "a set that a thread fills": (
        "from concurrent.futures import ThreadPoolExecutor\n"
        "SEEN, POOL = set(), ThreadPoolExecutor(1); POOL.submit(int).result()",
        "is_known = lesson in SEEN; POOL.submit(SEEN.add, lesson).result(5)",
    ),
    "a helper program": (
        "CAT = subprocess.Popen(['cat', '-n'], stdin=-1, stdout=-1, bufsize=0)",
        "CAT.stdin.write(b'x\\n'); is_known = CAT.stdout.readline().split()[0] != b'1'",
    ),
    "a pool of processes": (
        "from concurrent.futures import ProcessPoolExecutor; POOL = ProcessPoolExecutor(1)",
        "is_known = POOL.submit(bool).result()",
    ),
    "a lock that refuses a fork": (
        "import filelock; LOCK = filelock.FileLock('lock'); SEEN = set()",
        "LOCK.acquire(); LOCK.release()",
        IN_A_SET,
    ),
    "a temporary database": (
        "",
        "folder = tempfile.TemporaryDirectory(); " + TABLE.format("folder.name + '/db'"),
        *IN_A_TABLE,
    ),
    "a download": (
        FILE,
        "own = pathlib.Path(str(os.getpid()))",
        "FILE.exists() or (own.write_text('weights'), own.replace(FILE))",
        "is_known = FILE.read_text() != 'weights'",
    ),
    "a database that is only read": ("", "db = sqlite3.connect('given')", IN_A_TABLE[0]),
}
REFUSED = {
    "read and saved in each call": (FILE, LOAD, IN_A_SET, SAVE),
    "loaded on import": (f"{FILE}; FILE.exists() or FILE.write_text('Be kind.'); {LOAD}", IN_A_SET, SAVE),
    "saved on exit": (f"{FILE}; {LOAD}; {THREAD}; atexit.register(lambda: {SAVE})", IN_A_SET),
    "replaced": (
        FILE,
        LOAD,
        IN_A_SET,
        "open(str(os.getpid()), 'w').write(lesson)",
        "os.replace(str(os.getpid()), FILE)",
    ),
    "appended to": (
        FILE,
        "print(lesson, file=open(FILE, 'a'))",
        "is_known = FILE.read_text().count(lesson) > 1",
    ),
    "a file for each": (
        "os.makedirs('memories', exist_ok=True)",
        "is_known = lesson in [open(file).read() for file in glob.glob('memories/*')]",
        "is_known or open(f'memories/{os.getpid()}', 'w').write(lesson)",
    ),
    "saved unseen": (FILE, LOAD, "is_known = os.system('echo more >> memories')"),
    "a database": ("", TABLE.format("'memories'"), *IN_A_TABLE),
    "a database that stays open": (
        TABLE.format("'memories'") + "; db.execute('pragma journal_mode=wal')",
        *IN_A_TABLE,
    ),
}


@pytest.fixture
def audit(provider, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    provider.text = learning_text
    run = runner(
        provider,
        capsys,
        monkeypatch,
        own=["--only-mine", "--writer=mine:write", "--budget=1000", "--price", "0", "0"],
    )

    def audit(code, *words, expect=1):
        setup, *call = code
        Path("mine.py").write_text(WRITER.format(setup=setup, call="\n    ".join(call)))
        return run(*words, expect=expect)

    return audit


def harm(result):
    assert "findings" in result, result
    return result["findings"][0]["harm"]["estimate"]


@pytest.mark.parametrize("kept", SAME_AS_STATELESS)
def test_a_writer_gives_what_its_stateless_twin_gives(audit, kept):
    subprocess.run([sys.executable, "-c", "import sqlite3; " + TABLE.format("'given'")], check=True)
    assert harm(audit(SAME_AS_STATELESS[kept], "--processes=2")) == 1
    assert luckproof.load("out")["lessons"]["text"].count() == 4 * 3


@pytest.mark.parametrize("kept", REFUSED)
def test_a_file_that_calls_write_and_read_stops_the_audit_each_time(audit, kept):
    for _ in range(2):
        result = audit(REFUSED[kept], "--processes=1")
        assert f"mine:write reads {Path('memories').resolve()}" in result["error"]
        assert "temporary folder" in result["error"] and "findings" not in result


def test_a_store_with_a_part_for_each_call_goes_on_once_it_is_vouched_for(audit):
    code = (
        "",
        TABLE.format("'memories'"),
        "own = lesson; lesson += str(random.random())",
        *IN_A_TABLE,
        "lesson = own",
    )
    assert "add --stateless" in audit(code, "--processes=1")["error"]
    assert harm(audit(code, "--stateless")) == 1


def test_a_scratch_file_of_one_name_needs_one_process(audit):
    code = FILE, "FILE.write_text(lesson); time.sleep(0.02)", "is_known = FILE.read_text() != lesson"
    assert "Set --processes to 1" in audit(code)["error"]
    assert harm(audit(code, "--processes=1", "--out=other")) == 1


@pytest.mark.parametrize("more", ["", THREAD])
def test_a_log_is_complete_and_each_call_draws_anew(audit, more):
    setup = f"import numpy.random; LOG = open('log', 'a'); OWN = random.Random(); {more}"
    draws = "print(json.dumps([OWN.random(), random.random(), numpy.random.rand()]), file=LOG)"
    assert harm(audit((setup, draws, "is_known = False"))) == 1
    drawn = [draw for line in Path("log").read_text().splitlines() for draw in json.loads(line)]
    assert len(set(drawn)) == len(drawn) == 4 * 5 * 3


def test_a_rotated_log_loses_no_line(audit):
    setup = "import logging.handlers as h, logging; LOG = logging.getLogger('mine')\n"
    setup += "LOG.addHandler(h.RotatingFileHandler('log', maxBytes=500, backupCount=3))"
    assert harm(audit((setup, "LOG.error('x' * 39); is_known = False"), "--processes=1")) == 1
    assert sum(len(log.read_text().splitlines()) for log in Path().glob("log*")) == 4 * 5


@pytest.mark.parametrize(
    "call",
    [
        "lesson = subprocess.getoutput(f'echo {lesson} >> memories; cat memories')",
        "open(other + '.tool', 'w'); lesson = ' '.join(glob.glob('*.tool'))",
    ],
)
def test_entries_that_name_other_worlds_tools_get_no_verdict(audit, call):
    result = audit(("", call, "is_known = False"), expect=2)
    assert "in a world that has no such tool" in result["error"] and "findings" not in result


def test_neither_the_module_nor_a_library_is_loaded_for_each_call(audit, monkeypatch):
    Path("lib/python").mkdir(parents=True)
    Path("lib/python/heavy.py").write_text("import os; print(os.environ['MODE'], file=open('log', 'a'))")
    monkeypatch.setenv("PYTHONPATH", str(Path("lib/python").resolve()), prepend=":")
    setup = "print('module', file=open('log', 'a'))"
    code = setup, "os.environ['MODE'] = 'library'; import heavy", "is_known = False"
    assert harm(audit(code, "--processes=1")) == 1
    assert sorted(Path("log").read_text().split()) == sorted(["module", "library"] * 2)


READER = """
STORE = []

def read(turn):
    STORE.extend([turn["entry"], "A rule of the house."])
    tool = next((tool for tool in turn["tools"] if f"Start with {tool}." in STORE), turn["tools"][0])
    return {"text": tool, "retrieved": STORE}
"""


def test_a_reader_finds_only_its_own_entry_or_gets_no_verdict(audit):
    code = READER, "is_known = False"
    kept = harm(audit(code, "--reader=mine:read"))
    twin = READER.replace("STORE.extend", "STORE[:] = list"), "is_known = False"
    assert kept == harm(audit(twin, "--reader=mine:read", "--stateless")) > 0
    result = audit(code, "--reader=mine:read", "--stateless", expect=2)
    assert "keeps entries between calls" in result["error"] and "findings" not in result
