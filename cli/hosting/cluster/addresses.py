"""Says which addresses of a cluster are safe to send a user's data to. It looks up no name."""

from ipaddress import ip_address


def is_exposed(address: str) -> bool:
    """Whether `SCHEME://HOST:PORT` is beyond loopback, and has no TLS."""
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
