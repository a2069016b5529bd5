"""Reaches a cluster's scheduler, and says what is wrong if it or its workers are not there."""

import asyncio
import ssl
from dataclasses import dataclass

from distributed import Client, Security

from streamers.protocols import BackendLost

from ..options import is_exposed, needs_tls

_POLL_SECONDS = 0.5
_TLS_SETTINGS = "DASK_DISTRIBUTED__COMM__TLS__CA_FILE, __CLIENT__CERT and __CLIENT__KEY"


@dataclass(frozen=True)
class Scheduler:
    """Where a scheduler is, and for how many seconds it or its workers may be missing."""

    address: str
    timeout: float
    security: Security | None = None
    """By default, Dask's own settings."""
    insecure: bool = False
    """Whether it and its workers may be beyond loopback without TLS."""

    async def connect(self) -> Client:
        try:
            security = self.security or Security()
            if self.address.startswith("tls://") and not _has_certificates(security):
                raise BackendLost(f"{self.address} needs certificates.\nSet {_TLS_SETTINGS}.")
            client = Client(
                self.address,
                security=security,
                timeout=self.timeout,
                asynchronous=True,
                set_as_default=False,
                name="streamgen",
            )
        except BackendLost:
            raise
        except (OSError, ValueError) as error:
            raise BackendLost(
                f"can't use the TLS certificates: {error}\nCheck {_TLS_SETTINGS}."
            ) from error
        try:
            await client
        except Exception as error:
            raise self._unreachable(error) from error
        client.unsubscribe_topic("print")  # or another user's task could write to our stdout
        return client

    async def workers(self, client: Client) -> list[str]:
        """The addresses of the workers that take tasks, as soon as there is one."""
        # Polls are counted, and not seconds, so that Ctrl-Z does not use the time up.
        for _ in range(round(self.timeout / _POLL_SECONDS) + 1):
            if running := await self._ask(client, "ncores_running"):
                # A scheduler that we reach on loopback may also listen on the network.
                self._refuse_exposed("the scheduler", client.scheduler_info()["address"])
                for address in running:
                    self._refuse_exposed("the worker", address)
                return list(running)
            await asyncio.sleep(_POLL_SECONDS)
        if await self._ask(client, "ncores"):
            raise BackendLost(
                f"the workers at {self.address} have been paused for {self.timeout:g} s.\n"
                "Dask does that near their memory limit. Start them with --memory-limit 0."
            )
        raise BackendLost(
            f"the cluster at {self.address} has had no workers for {self.timeout:g} s.\n"
            "Start one as docs/scale.md shows, or raise --cluster-timeout."
        )

    def lost(self) -> BackendLost:
        return BackendLost(
            f"lost the scheduler at {self.address}.\nRun this again once it is back."
        )

    def _refuse_exposed(self, what: str, address: str) -> None:
        if is_exposed(address) and not self.insecure:
            raise BackendLost(needs_tls(f"{what} at {address}"))

    async def _ask(self, client: Client, question: str) -> dict[str, int]:
        if client.status != "running":
            raise self.lost()
        try:
            return dict(await asyncio.wait_for(getattr(client.scheduler, question)(), self.timeout))
        except OSError as error:  # a timeout is one too
            raise self.lost() from error

    def _unreachable(self, error: BaseException) -> BackendLost:
        cause = error
        while cause.__cause__ and not isinstance(cause, ssl.SSLError):
            cause = cause.__cause__
        if isinstance(cause, ssl.SSLError):
            return BackendLost(
                f"TLS with the scheduler at {self.address} failed: {_tls_failure(cause)}.\n"
                f"Check {_TLS_SETTINGS}."
            )
        if not isinstance(error, OSError):
            return BackendLost(f"can't connect to the scheduler at {self.address}: {error}")
        if self.address.startswith("tls://"):
            advice = "that it uses TLS, and that its authority has signed your certificate"
        else:
            advice = "and write tls:// if it uses TLS"
        return BackendLost(
            f"no Dask scheduler answered at {self.address} within {self.timeout:g} s.\n"
            f"Check that `dask scheduler` runs there, {advice}."
        )


def _tls_failure(error: ssl.SSLError) -> str:
    """What OpenSSL's name for a failure means, in words.

    A scheduler that refuses our certificate sends an alert and hangs up. Either may reach us first.
    """
    if isinstance(error, ssl.SSLEOFError) or not error.reason:
        return "it hung up, as it does on a certificate that it can't verify"
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate can't be verified ({error.reason})"
    _, _, alert = error.reason.partition("_ALERT_")
    # DECRYPT_ERROR is a signature by another authority that has the same name.
    if "CERTIFICATE" in alert or alert in ("UNKNOWN_CA", "DECRYPT_ERROR"):
        return f"it refused your certificate ({error.reason})"
    return error.reason


def _has_certificates(security: Security) -> bool:
    settings = security.get_tls_config_for_role("client")
    return bool(settings["ca_file"] and settings["cert"])
