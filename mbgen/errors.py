"""The exception hierarchy. Each message states a cause and a remedy."""


class MbgenError(Exception):
    """Base class. The command line prints the message and exits with `exit_status`."""

    exit_status = 2


class InputError(MbgenError):
    """A problem file, model, output directory or argument is invalid."""


class ToolError(MbgenError):
    """An external program is missing or failed."""


class ControlError(MbgenError):
    """The input is valid, but the controller or the board failed."""

    exit_status = 1
