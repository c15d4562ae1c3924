"""The first process of a session. It starts the command, says how that ended, and ends all that is left.

It holds the session to its limits of memory and processes.
In a sandbox it also opens the gateway's port, and hands the socket out: so the sandbox needs no network.
It starts with every session, so it imports next to nothing.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import _thread
import os
import resource
import sys
import time

_TICK_S = 0.1
_MOST_THREADS = 4096
_PAGE_KB = resource.getpagesize() // 1024
_SPEAKING = _thread.allocate_lock()


def launch(numbers: list[int], words: list[str]) -> None:
    descriptor, port, most_bytes, most_memory_kb, most_processes = numbers
    os.set_inheritable(descriptor, False)
    parent = _socket.socket(fileno=descriptor)
    if port:
        listener = _socket.socket()
        listener.bind(("127.0.0.1", port))
        listener.listen(128)
        handed = listener.fileno().to_bytes(4, sys.byteorder)
        parent.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, handed)])
        listener.close()
        # For a flood that is faster than our count. Outside a sandbox it would count the user's own.
        hard = resource.getrlimit(resource.RLIMIT_NPROC)[1]
        if not 0 <= hard < (most_tasks := most_processes + _MOST_THREADS):
            resource.setrlimit(resource.RLIMIT_NPROC, (most_tasks, most_tasks))
    resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    _thread.start_new_thread(_end_with, (parent,))
    _thread.start_new_thread(_hold_to_limits, (parent, most_memory_kb, most_processes))
    try:
        child = os.posix_spawn(words[0], words, os.environ, setsigdef=[_signal.SIGPIPE, _signal.SIGXFSZ])
    except OSError as error:
        _say_and_end(parent, f"{error.strerror}")
    else:
        while (ended := os.wait())[0] != child:  # Orphans fall to the first process.
            pass
        _say_and_end(parent, str(os.waitstatus_to_exitcode(ended[1])))


def _hold_to_limits(parent: _socket.socket, most_memory_kb: int, most_processes: int) -> None:
    if not os.path.isdir("/proc/self"):  # noqa: PTH112
        return
    while True:
        time.sleep(_TICK_S)
        processes = [name for name in os.listdir("/proc") if name.isdecimal() and _is_ours(int(name))]  # noqa: PTH208
        if len(processes) > most_processes:
            _say_and_end(parent, "too_many_processes")
        # The first sum is quick, but counts a page once for each process that shares it.
        if all(
            sum(map(kilobytes, processes)) > most_memory_kb for kilobytes in (_resident_kb, _own_share_kb)
        ):
            _say_and_end(parent, "too_much_memory")


def _is_ours(process: int) -> bool:
    launcher = os.getpid()
    try:
        return process != launcher and (launcher == 1 or os.getsid(process) == launcher)
    except OSError:  # It has just ended.
        return False


def _resident_kb(process: str) -> int:
    pages = _read(f"/proc/{process}/statm").split()
    return int(pages[1]) * _PAGE_KB if pages else 0


def _own_share_kb(process: str) -> int:
    lines = _read(f"/proc/{process}/smaps").splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith(b"Pss:"))


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            return file.read()
    except OSError:  # Its process has just ended.
        return b""


def _say_and_end(parent: _socket.socket, last_words: str) -> None:
    _SPEAKING.acquire()  # Never released: only the first cause is told.
    try:
        parent.sendall(last_words.encode())
    finally:
        _end()


def _end_with(parent: _socket.socket) -> None:
    parent.recv(1)
    _end()


def _end() -> None:
    os.killpg(0, _signal.SIGKILL)
    os._exit(0)  # The first process of a sandbox outlives that signal, and its end ends the sandbox.


if __name__ == "__main__":
    launch(list(map(int, sys.argv[1:6])), sys.argv[6:])
