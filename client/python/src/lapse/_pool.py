"""What the views of one client share: a Cluster for each event loop that uses them."""

import asyncio
import weakref
from contextlib import suppress

from lapse._cluster import Cluster
from lapse._connection import Credentials, closed_error
from lapse._url import Url


class Pool:
    def __init__(self, url: Url, password: bytes) -> None:
        self.addresses = url.addresses
        self._credentials = Credentials(password, url.tls_files)
        self._clusters: dict[asyncio.AbstractEventLoop, Cluster] = {}
        # It also runs if the client is dropped without being closed.
        self._close_all = weakref.finalize(self, _close_on_their_loops, self._clusters)
        self._close_all.atexit = False  # The application's own exit handlers may need it.

    def cluster(self) -> Cluster:
        """The running loop's."""
        loop = asyncio.get_running_loop()
        cluster = self._clusters.get(loop)
        if cluster is None or cluster.closed:
            if not self._close_all.alive:
                raise closed_error()
            for other in list(self._clusters):
                if other.is_closed():
                    self._clusters.pop(other, None)
            cluster = self._clusters[loop] = Cluster(self.addresses, self._credentials)
        return cluster

    async def close(self) -> None:
        cluster = self._clusters.pop(asyncio.get_running_loop(), None)
        self._close_all()
        if cluster is not None and (tasks := cluster.close()):
            await asyncio.wait(tasks)


def _close_on_their_loops(clusters: dict[asyncio.AbstractEventLoop, Cluster]) -> None:
    for loop, cluster in list(clusters.items()):
        with suppress(RuntimeError):  # The loop is closed.
            loop.call_soon_threadsafe(cluster.close)
