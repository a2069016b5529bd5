"""The messages for TLS failures. These are scripted, since on a real scheduler timing decides."""

import asyncio
import ssl

import pytest
from distributed.comm.core import FatalCommClosedError

from streamers.protocols import BackendLost
from streamgen.hosting.cluster import scheduler

HUNG_UP = "it hung up, as it does on a certificate that it can't verify"


def message_for(failure, monkeypatch):
    async def failing_client(*arguments, **options):
        raise FatalCommClosedError from failure

    monkeypatch.setattr(scheduler, "Client", failing_client)
    monkeypatch.setattr(scheduler, "_has_certificates", lambda security: True)
    with pytest.raises(BackendLost) as raised:
        asyncio.run(scheduler.Scheduler("tls://127.0.0.1:1", 1).connect())
    return str(raised.value)


def tls_error(kind, reason):
    error = kind()
    error.reason = reason
    return error


@pytest.mark.parametrize(
    "alert",
    [
        "TLSV1_ALERT_DECRYPT_ERROR",
        "TLSV1_ALERT_UNKNOWN_CA",
        "SSLV3_ALERT_BAD_CERTIFICATE",
        "SSLV3_ALERT_CERTIFICATE_EXPIRED",
        "TLSV13_ALERT_CERTIFICATE_REQUIRED",
    ],
)
def test_an_alert_about_our_certificate_is_put_in_words(alert, monkeypatch):
    message = message_for(tls_error(ssl.SSLError, alert), monkeypatch)
    assert f"failed: it refused your certificate ({alert}).\n" in message


@pytest.mark.parametrize("reason", [None, "UNEXPECTED_EOF_WHILE_READING"])
def test_a_hang_up_points_to_our_certificate(reason, monkeypatch):
    assert HUNG_UP in message_for(tls_error(ssl.SSLEOFError, reason), monkeypatch)


def test_the_schedulers_certificate_is_told_apart_from_ours(monkeypatch):
    failure = tls_error(ssl.SSLCertVerificationError, "CERTIFICATE_VERIFY_FAILED")
    message = message_for(failure, monkeypatch)
    assert "failed: its certificate can't be verified (CERTIFICATE_VERIFY_FAILED).\n" in message


@pytest.mark.parametrize("reason", ["WRONG_VERSION_NUMBER", "TLSV1_ALERT_PROTOCOL_VERSION"])
def test_other_failures_are_not_blamed_on_a_certificate(reason, monkeypatch):
    assert f"failed: {reason}.\n" in message_for(tls_error(ssl.SSLError, reason), monkeypatch)
