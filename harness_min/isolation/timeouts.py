"""What counts as a timeout, for every command that takes one."""

import math


def validate(seconds: object) -> None:
    """Raise ValueError unless this is a time that a child process can be given."""
    if not isinstance(seconds, int | float) or not 0 < seconds < math.inf:
        raise ValueError(f"The timeout is a positive number of seconds, not {seconds!r}.")
