"""What the blocking client and the asyncio one have in common."""

import copy
from dataclasses import replace
from typing import Self

from lapse._commands import Commands
from lapse._options import Read
from lapse._pool import Pool
from lapse._session import Session, Token, to_token
from lapse._url import DEFAULT_URL, parse_url
from lapse._values import Duration, to_bytes


class ClientBase(Commands):
    def __init__(
        self,
        url: str = DEFAULT_URL,
        *,
        password: str | bytes | None = None,
        read: Read | None = None,
        timeout: Duration | None = None,
        database: int | None = None,
    ) -> None:
        """Checks the URL, which the other arguments override. The first call connects."""
        parsed = parse_url(url)
        self._options = parsed.options.changed(read, timeout, database)
        self._pool = Pool(parsed, parsed.password if password is None else to_bytes(password))

    def __repr__(self) -> str:
        return f"<lapse.{type(self).__name__} {','.join(map(str, self._pool.addresses))}>"

    def with_options(
        self,
        *,
        read: Read | None = None,
        timeout: Duration | None = None,
        database: int | None = None,
    ) -> Self:
        """Returns a view with other options, on the same connections and with the same token."""
        view = copy.copy(self)
        view._options = self._options.changed(read, timeout, database)
        return view

    def session(self, token: Token | str | None = None) -> Self:
        """Returns a view with a token of its own, which begins as the given one."""
        view = copy.copy(self)
        view._options = replace(self._options, session=Session(to_token(token)))
        return view

    @property
    def token(self) -> Token | None:
        """A position at or after every write of this session. None before the first."""
        return self._options.session.token
