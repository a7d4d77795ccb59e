"""What may differ between views of one client."""

from dataclasses import dataclass, field, replace
from typing import Literal, Self, TypeAlias

from lapse._session import Session
from lapse._values import Duration, to_positive_seconds, to_seconds

Read: TypeAlias = Literal["primary", "any", "read-your-writes"] | Duration
"""Where a read may be answered. A duration is a staleness limit."""

READ_MODES = ("primary", "any", "read-your-writes")


@dataclass(frozen=True, slots=True)
class Options:
    read: str | float = "read-your-writes"
    timeout_s: float = 5
    database: int = 0
    session: Session = field(default_factory=Session)

    def changed(
        self, read: Read | None = None, timeout: Duration | None = None, database: int | None = None
    ) -> Self:
        return replace(
            self,
            read=self.read if read is None else _checked_read(read),
            timeout_s=self.timeout_s
            if timeout is None
            else to_positive_seconds(timeout, "timeout"),
            database=self.database if database is None else _checked_database(database),
        )


def _checked_read(read: Read) -> str | float:
    if not isinstance(read, str) and (seconds := to_seconds(read, "read")) >= 0:
        return seconds
    if isinstance(read, str) and read in READ_MODES:
        return read
    raise ValueError(f"read must be {', '.join(READ_MODES)} or a staleness limit in seconds")


def _checked_database(database: int) -> int:
    if not isinstance(database, int) or not 0 <= database < 2**32:
        raise ValueError(f"database must be a number from 0 to {2**32 - 1}")
    return database
