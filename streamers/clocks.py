"""Writes seconds as a clock shows them, and reads them back."""


def clock(seconds: float, hours: bool = False, point: str = ".") -> str:
    """`MM:SS.mmm`, with `HH:` from one hour on or if asked for."""
    whole, milliseconds = divmod(round(seconds * 1000), 1000)
    hour = f"{whole // 3600:02}:" if hours or whole >= 3600 else ""
    return f"{hour}{whole // 60 % 60:02}:{whole % 60:02}{point}{milliseconds:03}"


def short_clock(seconds: float) -> str:
    """`MM:SS`, or `H:MM:SS` from one hour on. It is rounded down, so it is never after a word."""
    minutes, second = divmod(int(seconds), 60)
    hour, minute = divmod(minutes, 60)
    return f"{hour}:{minute:02}:{second:02}" if hour > 0 else f"{minute:02}:{second:02}"


def clock_seconds(time: str) -> float:
    """The seconds in a time such as `05:01` or `1:05:01,250`."""
    seconds = 0.0
    for part in time.replace(",", ".").split(":"):
        seconds = seconds * 60 + float(part)
    return seconds
