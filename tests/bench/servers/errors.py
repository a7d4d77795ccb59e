"""The error that voids a measurement."""


class BenchError(Exception):
    """A server did not do what the figure would claim, or could not be run."""


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise BenchError(f"{what} is {found!r:.200}, not {wanted!r:.200}")
