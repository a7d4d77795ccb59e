"""Tokens, and the session that keeps one up to date."""

import os
import re
import threading
from typing import NamedTuple, Self

from lapse._wire import Message

_TOKEN = re.compile(r"([0-9]{1,20})-([0-9a-f]{16})-([0-9]{1,20})")
_MAX_UNCONFIRMED = 16

# Event loops on several threads may share a session.
_lock = threading.Lock()
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


class Token(NamedTuple):
    """A position in the log. Its `str` is safe in a cookie, and `LAPSE.AFTER` takes it."""

    epoch_number: int
    epoch_id: int
    sequence: int

    @classmethod
    def parse(cls, text: str) -> Self:
        if found := _TOKEN.fullmatch(text.strip()):
            token = cls(int(found[1]), int(found[2], 16), int(found[3]))
            if max(token) < 2**64:
                return token
        raise ValueError(f"{text[:80]!r} is not a token, which looks like 1-3fa85f6457174562-42")

    def __str__(self) -> str:
        return f"{self.epoch_number}-{self.epoch_id:016x}-{self.sequence}"


def to_token(token: Token | str | None) -> Token | None:
    if token is None or isinstance(token, Token):
        return token
    if not isinstance(token, str):
        raise TypeError(f"a token must be a Token or its text, not {type(token).__name__}")
    return Token.parse(token) if token else None


def token_of(position: Message) -> Token:
    return Token(position.epoch_number, position.epoch_id, position.sequence)


class Session:
    """What a read must see in order to see one writer's writes."""

    def __init__(self, token: Token | None = None) -> None:
        self.token = token
        # Tokens of other epochs than `token`'s. Only the primary can say if their writes survived.
        self.unconfirmed: tuple[Token, ...] = ()

    def next_bound(self) -> tuple[Token | None, bool]:
        """The token that a read must meet, and whether only the primary may judge it."""
        token = self.token  # Read first, since another thread may move it to `unconfirmed`.
        unconfirmed = self.unconfirmed
        return (unconfirmed[0], True) if unconfirmed else (token, False)

    def observe(self, position: Token) -> None:
        """Takes in the position of a write."""
        with _lock:
            self._advance(position)

    def resolve(self, token: Token, primary_position: Token) -> bool:
        """Replaces a token that the primary has judged. False if another call has done so."""
        with _lock:
            if token in self.unconfirmed:
                self._advance(primary_position)
                self.unconfirmed = tuple(other for other in self.unconfirmed if other != token)
            elif token == self.token:
                self.token = primary_position
            else:
                return False
            return True

    def _advance(self, position: Token) -> None:
        token = self.token
        if token is not None and token.epoch_id != position.epoch_id:
            self.unconfirmed = (*self.unconfirmed, token)[-_MAX_UNCONFIRMED:]
        elif token is not None and token.sequence >= position.sequence:
            return
        self.token = position
