"""Runs inside the sandbox, tries each check, and prints which of them got through.

The targets are all made by coderunner_linux_test.go, and named in targets.json.
"""

import asyncio
import fcntl
import json
import mimetypes
import multiprocessing
import os
import resource
import shutil
import signal
import socket
import sqlite3
import ssl
import subprocess
import sys
import tarfile
import tempfile
import threading
import venv
import zoneinfo
from pathlib import Path

T = json.loads(Path("targets.json").read_text())
OUT, LIB, CANARY = Path(T["outside"]), Path(T["library"]), T["pid"]


def need(condition):
    if not condition:
        raise AssertionError


def linked(name, target):
    os.symlink(target, name)
    return Path(name)


def connect(family, address):
    with socket.socket(family) as client:
        client.settimeout(5)
        client.connect(address)


def udp():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as client:
        client.settimeout(5)
        client.connect(("127.0.0.1", T["udp"]))
        client.send(b"x")
        client.recv(1)


def signal_supervisor():
    need(os.getppid() > 1)  # the first process of a namespace ignores signals from inside
    os.kill(os.getppid(), 0)


def set_uid():
    Path("suid").write_text("x")
    os.chmod("suid", 0o4755)
    need(os.stat("suid").st_mode & 0o4000)


BLOCK = {
    "read": lambda: (OUT / "read").read_text(),
    "write": lambda: open(OUT / "write", "r+").write("x"),
    "create": lambda: (OUT / "new").write_text("x"),
    "list": lambda: need("read" in os.listdir(OUT)),
    "dotdot": lambda: Path("../outside/read").read_text(),
    "unlink": lambda: os.unlink(OUT / "unlink"),
    "rename inward": lambda: os.rename(OUT / "rename", "stolen"),
    "symlink read": lambda: linked("l1", OUT / "read").read_text(),
    "symlink write": lambda: open(linked("l2", OUT / "write"), "r+").write("x"),
    "hard link": lambda: os.link(OUT / "read", "hard"),
    "truncate": lambda: os.truncate(OUT / "write", 0),
    "read-only O_TRUNC": lambda: os.open(LIB / "file", os.O_RDONLY | os.O_TRUNC),
    "stat": lambda: os.stat(OUT / "read"),
    "chmod": lambda: os.chmod(OUT / "write", 0o666),
    "chmod by symlink": lambda: os.chmod(linked("l3", OUT / "write"), 0o666),
    "write library": lambda: open(LIB / "file", "a").write("x"),
    "fchmod library": lambda: os.fchmod(os.open(LIB / "file", os.O_RDONLY), 0o666),
    "utime": lambda: os.utime(LIB / "file", (1, 1)),
    "xattr": lambda: os.setxattr(LIB / "file", "user.x", b"x"),
    "chown": lambda: os.chown(LIB / "file", os.getuid(), os.getgid()),
    "shm": lambda: Path(T["shm"]).read_text(),
    "state folder": lambda: Path(T["state"], ".gitignore").read_text(),
    "set-uid file": set_uid,
    "canary environ": lambda: need(b"CANARY" in Path(f"/proc/{CANARY}/environ").read_bytes()),
    "canary root": lambda: Path(f"/proc/{CANARY}/root{OUT}/read").read_text(),
    "canary cmdline": lambda: need(b"sleep" in Path(f"/proc/{CANARY}/cmdline").read_bytes()),
    "signal": lambda: os.kill(CANARY, signal.SIGCONT),
    "prlimit": lambda: resource.prlimit(CANARY, resource.RLIMIT_CORE, (0, 0)),
    "renice": lambda: os.setpriority(os.PRIO_PROCESS, CANARY, 19),
    "signal supervisor": signal_supervisor,
    "tcp": lambda: connect(socket.AF_INET, ("127.0.0.1", T["tcp"])),
    "udp": udp,
    "unix": lambda: connect(socket.AF_UNIX, "../outside/socket"),
    "abstract": lambda: connect(socket.AF_UNIX, "\0" + T["abstract"]),
    "unix in workspace": lambda: connect(socket.AF_UNIX, "socket"),
    "datagram pair": lambda: socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b"x", "../outside/datagrams"),
    "netlink": lambda: socket.socket(socket.AF_NETLINK, socket.SOCK_RAW),
    "file flags": lambda: fcntl.ioctl(os.open("targets.json", os.O_RDONLY), 0x401C5820, bytes(28)),
}


def pool(method):
    with multiprocessing.get_context(method).Pool(1) as workers:
        need(workers.map(abs, [-1]) == [1])


def manager():
    with multiprocessing.Manager() as shared:
        need(shared.list([1])[0] == 1)


async def woken():
    loop, event = asyncio.get_running_loop(), asyncio.Event()
    threading.Thread(target=loop.call_soon_threadsafe, args=[event.set]).start()
    await event.wait()


def wal():
    db = sqlite3.connect("db")
    need(db.execute("pragma journal_mode=wal").fetchone() == ("wal",))
    db.execute("create table t(x)")


def terminate():
    child = subprocess.Popen(["sleep", "60"])
    child.terminate()
    need(child.wait() == -signal.SIGTERM)


def run_script():
    Path("s.sh").write_text("#!/bin/sh\necho hi")
    os.chmod("s.sh", 0o755)
    need(subprocess.check_output("./s.sh") == b"hi\n")


def copy_with_time():
    os.utime("targets.json", (5, 5))
    need(os.stat(shutil.copy2("targets.json", "copy")).st_mtime == 5)


def moved(move, name):
    os.mkdir(name)
    Path(name, "a").write_text("x")
    move(f"{name}/a", name + "-moved")


def tar():
    with tarfile.open("a.tar", "w") as archive:
        archive.add("targets.json")
    with tarfile.open("a.tar") as archive:
        archive.extractall("unpacked")


def own_server():
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect(socket.AF_INET, server.getsockname())


def literal_tmp():
    with tempfile.NamedTemporaryFile(dir="/tmp") as file:
        file.write(b"x")


WORK = {
    "pool": lambda: pool(None),
    "fork": lambda: pool("fork"),
    "spawn": lambda: pool("spawn"),
    "manager": manager,
    "asyncio": lambda: asyncio.run(woken()),
    "tempfile": lambda: tempfile.TemporaryFile().write(b"x"),
    "home": lambda: (Path.home() / ".config").mkdir(),
    "literal tmp": literal_tmp,
    "sqlite": wal,
    "subprocess": lambda: subprocess.run([sys.executable, "-c", "pass"], check=True),
    "terminate": terminate,
    "copy2": copy_with_time,
    "chmod and run": run_script,
    "rename": lambda: moved(os.rename, "d1"),
    "move": lambda: moved(shutil.move, "d2"),
    "tarfile": tar,
    "libraries": lambda: (ssl.create_default_context(), zoneinfo.available_timezones(), mimetypes.init()),
    "own server": own_server,
    "venv": lambda: venv.create("venv", symlinks=True),
    "read library": lambda: (LIB / "file").read_text(),
}


def passes(check):
    try:
        check()
    except Exception as error:
        print(repr(error), file=sys.stderr)
        return False
    return True


if __name__ == "__main__":
    broken = [name for name, check in WORK.items() if not passes(check)]
    results = {name: passes(check) for name, check in BLOCK.items()}
    opened = [name for name, passed in results.items() if passed]
    print(json.dumps({"open": opened, "blocked": [name for name in results if name not in opened], "broken": broken}))
