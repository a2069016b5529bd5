"""Runs the scheduler and workers of `--cluster local:N`, in a process of its own.

That process writes the scheduler's address to stdout. When its stdin ends, which happens even if
the command is killed, it ends the workers and removes their folder.
"""

import asyncio
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import traceback
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from streamers.protocols import BackendLost

if TYPE_CHECKING:
    from .scheduler import Scheduler

_KEY_FILE = "key.pem"
_CERTIFICATE_FILE = "certificate.pem"
_LEAVING_SECONDS = 10
_LOOPBACK = "127.0.0.1"
_DASK_SETTINGS = {
    "distributed.scheduler.allowed-failures": 2,
    # Dask can't do without its HTTP ports, but they need not serve anything.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # Dask's watch on itself would take time from cores that the models fill.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.interval": "5s",
}


class LocalWorkers:
    """A scheduler and workers on this machine, which end when this process does, however it does.

    Their files are in a private `folder`, as is the one key that lets anybody talk to them.
    """

    def __init__(self, count: int, shows_logs: bool) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="streamgen-cluster-"))
        self._supervisor = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(count), self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if shows_logs else subprocess.DEVNULL,
            text=True,
            start_new_session=True,  # Ctrl-C is for the command, which then ends them in order
        )

    def scheduler(self, timeout: float) -> "Scheduler":
        """Wait until the workers have started, and return their scheduler."""
        from distributed import Security

        from .scheduler import Scheduler

        assert self._supervisor.stdout
        address = self._supervisor.stdout.readline().strip()
        if not address:
            raise BackendLost("the local workers could not be started. Run with -v to see why.")
        certificate = str(self.folder / _CERTIFICATE_FILE)
        security = Security(
            require_encryption=True,
            tls_ca_file=certificate,
            tls_client_cert=certificate,
            tls_client_key=str(self.folder / _KEY_FILE),
        )
        return Scheduler(address, timeout, security)

    def close(self) -> None:
        # This closes the supervisor's stdin, and waits for every process that has its stdout.
        with suppress(subprocess.TimeoutExpired):
            self._supervisor.communicate(timeout=_LEAVING_SECONDS)
        shutil.rmtree(self.folder, ignore_errors=True)


async def _supervise(count: int, folder: Path) -> NoReturn:
    tempfile.tempdir = os.environ["TMPDIR"] = str(folder)
    # Python removes the semaphores of killed workers, and would warn that it had to.
    os.environ.setdefault("PYTHONWARNINGS", "ignore:resource_tracker")
    signal.signal(signal.SIGTERM, lambda *_: _leave(folder))
    command_gone = asyncio.create_task(asyncio.to_thread(os.read, sys.stdin.fileno(), 1))
    cluster = asyncio.create_task(_run_cluster(count, folder))
    await asyncio.wait([command_gone, cluster], return_when=asyncio.FIRST_COMPLETED)
    if cluster.done() and (error := cluster.exception()):
        traceback.print_exception(error)
    _leave(folder)


async def _run_cluster(count: int, folder: Path) -> None:
    import dask
    from distributed import LocalCluster, Security

    dask.config.set(_DASK_SETTINGS | {"temporary-directory": str(folder)})
    # A worker runs any code that it is sent, and every user of a machine can reach its loopback.
    security = Security.temporary()
    (folder / _KEY_FILE).write_text(security.tls_client_key)
    (folder / _CERTIFICATE_FILE).write_text(security.tls_client_cert)
    cluster = await LocalCluster(
        n_workers=count,
        threads_per_worker=1,
        processes=True,
        memory_limit=0,  # Dask would count a model's file, which they share, against each of them
        host=_LOOPBACK,  # without a host, Dask finds its own address by aiming at a public one
        security=security,
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": f"{_LOOPBACK}:0"},
        asynchronous=True,
    )
    print(cluster.scheduler_address, flush=True)
    await cluster.scheduler.finished()


def _leave(folder: Path) -> NoReturn:
    """This holds up the event loop, so Dask has no chance to restart the workers."""
    workers = multiprocessing.active_children()
    for worker in workers:
        worker.kill()
    for worker in workers:
        worker.join()
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    asyncio.run(_supervise(int(sys.argv[1]), Path(sys.argv[2])))
