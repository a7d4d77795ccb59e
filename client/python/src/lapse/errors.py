"""What the SDK raises. A bad argument is a plain TypeError or ValueError."""


class LapseError(Exception):
    """The base of all the others."""


class UrlError(LapseError, ValueError):
    """The URL is malformed."""


class AuthenticationError(LapseError):
    """The password is missing or wrong."""


class TlsError(LapseError):
    """A certificate cannot be read, or one side does not accept the other's."""


class UnavailableError(LapseError):
    """No node could serve the call before its deadline. A write did not happen."""


class OutcomeUnknownError(LapseError):
    """A write was sent and not answered. It may have happened, or may yet."""


class LostWriteError(LapseError):
    """The write behind a token was lost in a failover. A session raises this once, and goes on."""


class TrimmedError(LapseError):
    """A watch has missed changes, because its position has left the log."""


class LoadTimeoutError(LapseError, TimeoutError):
    """Another caller's loader was still running when the wait ended."""


class ClosedError(LapseError):
    """The client or the watcher has been closed."""


class CommandError(LapseError):
    """The command was refused. A node's message is Redis's, where Redis has one."""


class WrongTypeError(CommandError):
    """The key holds another type of value."""


class TooLargeError(CommandError):
    """The request or its reply is past a limit, which the message names."""


class OutOfMemoryError(CommandError):
    """The write does not fit in `maxmemory`."""
