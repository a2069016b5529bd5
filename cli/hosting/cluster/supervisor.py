"""The process that runs the scheduler and workers of `--cluster local:N`.

It writes the scheduler's address to stdout. When its stdin ends, which happens even if the command
is killed, it ends the workers and removes their folder.
"""

import asyncio
import multiprocessing
import os
import shutil
import signal
import sys
import tempfile
import traceback
from pathlib import Path
from typing import NoReturn

from .opening import CERTIFICATE_FILE, KEY_FILE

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


async def supervise(count: int, folder: Path) -> NoReturn:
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
    (folder / KEY_FILE).write_text(security.tls_client_key)
    (folder / CERTIFICATE_FILE).write_text(security.tls_client_cert)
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
    asyncio.run(supervise(int(sys.argv[1]), Path(sys.argv[2])))
