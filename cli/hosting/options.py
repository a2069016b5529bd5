"""`--keep` and `--cluster`, which say where a command's model runs."""

import os
import re
from importlib.util import find_spec

from streamers import StreamersError
from streamers.errors import UsageError

from ..options.declaring import option, option_group, switch, typed_names
from ..options.shared import DisplayOptions
from ..terminal.streams import STDERR

_DURATION = re.compile(r"(\d{1,9}(?:\.\d+)?)([smh]?)")
_UNIT_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600}
_KEPT_IN_A_TERMINAL = "5m"

_LOCAL = re.compile(r"local:(\d{1,9})")
_ADDRESS = re.compile(r"((?P<scheme>tcp|tls)://)?([\w.-]+|\[[\w:.%]+\]):(?P<port>\d{1,5})/?")
_LAST_PORT = 65535
_WORKERS_ON_ANY_MACHINE = 8  # a machine with more CPUs may have a worker for each


@option_group
class RuntimeOptions(DisplayOptions):
    """The options of a command that runs a model, besides those of the model itself."""

    keep: str | None = option(
        "--keep",
        metavar="DURATION",
        help="Keep the model loaded for the next command: 30s, 5m, 1h, or 0 for not at all. "
        "Default: 5m in a terminal, off in scripts.",
    )
    typed: frozenset[str] = typed_names()

    def __post_init__(self) -> None:
        _ = self.keep_seconds  # so that a bad value is refused before any work

    @property
    def keep_seconds(self) -> float | None:
        """None means to use a resident process that is already there, but to start none."""
        given = self.keep or os.environ.get("STREAMGEN_KEEP")
        if not given and os.isatty(STDERR):
            given = _KEPT_IN_A_TERMINAL
        seconds = _parse_duration(given) if given else None
        if self.verbose:  # the engines' logs come only from a command's own process
            return 0
        return seconds

    @property
    def place(self) -> str | int | None:
        """A scheduler's address, the number of local workers, or None without a cluster."""
        return None

    @property
    def is_remote(self) -> bool:
        """Whether the workers get their own models, so that this machine needs none."""
        return isinstance(self.place, str)


def _parse_duration(given: str) -> float:
    found = _DURATION.fullmatch(given.strip())
    if not found:
        raise UsageError(f"--keep takes a time such as 30s, 5m, 1h or 0, not {given!r}.", "--keep")
    return float(found[1]) * _UNIT_SECONDS[found[2]]


@option_group
class ClusterOptions(RuntimeOptions):
    """The options of a command whose model may also be on a cluster."""

    cluster: str | None = option(
        "--cluster",
        metavar="ADDRESS|local:N",
        help="Spread the work over a Dask cluster, such as tls://HOST:8786, or over N workers on "
        "this machine.",
    )
    cluster_timeout: int = option(
        "--cluster-timeout",
        metavar="SECONDS",
        default=30,
        min=1,
        max=10**6,
        help="How long to wait while the cluster has no scheduler or no worker. Default: 30.",
    )
    cluster_insecure: bool = switch(
        "--cluster-insecure",
        help="Use a cluster beyond this machine without TLS. Anyone on its network can then read "
        "your data and run code.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.place:
            _require_dask(for_local_workers=not self.is_remote)

    @property
    def place(self) -> str | int | None:
        return _parse_place(self.cluster, self.cluster_insecure) if self.cluster else None


def _parse_place(given: str, insecure: bool) -> str | int:
    given = given.strip()
    if local := _LOCAL.fullmatch(given):
        most = max(_WORKERS_ON_ANY_MACHINE, os.cpu_count() or 1)
        if not 1 <= int(local[1]) <= most:
            raise UsageError(
                f"--cluster takes from 1 to {most} local workers here, not {given}.", "--cluster"
            )
        return int(local[1])
    address = _ADDRESS.fullmatch(given)
    if not (address and 1 <= int(address["port"]) <= _LAST_PORT):
        raise UsageError(
            f"--cluster takes tls://HOST:PORT, tcp://HOST:PORT or local:N, not {given!r}.",
            "--cluster",
        )
    given = given.removesuffix("/")
    if insecure:
        return given
    if not address["scheme"]:
        return f"tls://{given}" if is_exposed(f"tcp://{given}") else given
    if is_exposed(given):
        raise UsageError(needs_tls(f"the cluster at {given}"), "--cluster")
    return given


def _require_dask(for_local_workers: bool) -> None:
    for package in ("distributed", "cryptography") if for_local_workers else ("distributed",):
        if find_spec(package) is None:
            raise StreamersError(
                '--cluster needs its extra. In the clone, run: pip install ".[cluster]"'
            )


def is_exposed(address: str) -> bool:
    """Whether `SCHEME://HOST:PORT` is beyond loopback, and has no TLS. It looks up no name."""
    from ipaddress import ip_address

    scheme, _, place = address.partition("://")
    host = place.rpartition(":")[0].strip("[]")
    if scheme == "tls" or host.lower() == "localhost":
        return False
    try:
        return not ip_address(host).is_loopback
    except ValueError:  # a name may stand for any machine
        return True


def needs_tls(what: str) -> str:
    """The message that refuses an exposed address."""
    return (
        f"{what} has no TLS, so anyone on the network could read your data and run code.\n"
        "Set up tls:// as docs/scale.md shows, or add --cluster-insecure if the network is "
        "yours alone."
    )
