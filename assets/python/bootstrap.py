"""Runs one script for satchel. It starts before the script is known, and is used once.

The job arrives as a line of JSON on stdin. So do the answers to calls, which leave by
the pipe that SATCHEL_CALLS names. A prelude gets `call(request) -> answer` to use them.
"""

from __future__ import annotations

import _thread
import gc
import json
import os
import sys
from types import ModuleType, TracebackType


def show_error(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    """Prints a traceback without this file's frames, which would only confuse the model."""
    while trace and trace.tb_frame.f_code.co_filename == "<string>":
        trace = trace.tb_next
    sys.__excepthook__(kind, error.with_traceback(trace), trace)


def prefer_fork() -> None:
    """Python 3.14 starts workers through a unix socket, which confinement may forbid."""
    if sys.platform == "linux" and sys.version_info >= (3, 14):
        import multiprocessing

        default = multiprocessing.context._default_context  # type: ignore[attr-defined]
        default._default_context = multiprocessing.get_context("fork")


def main() -> None:
    descriptor = int(os.environ.pop("SATCHEL_CALLS"))
    if sys.platform == "win32":
        import msvcrt

        descriptor = msvcrt.open_osfhandle(descriptor, 0)
    os.set_inheritable(descriptor, False)
    calls, answers = open(descriptor, "wb"), open(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    lock = _thread.allocate_lock()

    def call(request: object) -> object:
        line = json.dumps(request).encode() + b"\n"
        with lock:
            calls.write(line)
            calls.flush()
            return json.loads(answers.readline() or sys.exit(1))

    prefer_fork()
    likely = compile(sys.argv[1], "<string>", "exec")
    gc.freeze()  # the collections at exit then pass over all that start-up made
    job = call("ready")
    assert isinstance(job, dict)
    exec(likely if job["prelude"] == sys.argv[1] else job["prelude"], {"__name__": "prelude", "call": call})

    # multiprocessing and pickle need a real file and a real __main__.
    path = job["file"] or os.path.join(os.environ["TMPDIR"], "script.py")
    if not job["file"]:
        with open(path, "w", encoding="utf-8") as script:
            script.write(job["code"])
    with open(path, "rb") as source:
        code = source.read()
    module = ModuleType("__main__")
    module.__file__ = path
    sys.modules["__bootstrap__"], sys.modules["__main__"] = sys.modules["__main__"], module
    sys.argv = [path, *(job["args"] or [])]
    sys.path[:0] = job["path"] or []
    sys.excepthook = show_error
    exec(compile(code, path, "exec", dont_inherit=True), module.__dict__)


main()
