"""Failures that a person can act on. A command prints one as a single line and exits with its code."""


class TreadleError(Exception):
    """The command could not run: a bad file, option or setting."""

    exit_code = 2


class Refused(TreadleError):
    """The scheduler, or a check, said no."""

    exit_code = 1


class Unreachable(TreadleError):
    """The bus or the scheduler does not answer."""

    exit_code = 3
