"""Django's own Redis cache backend, and the sessions that it keeps there."""

import django
import pytest
from django.conf import settings
from django.core.cache import cache
from django.http import HttpResponse
from django.test import Client, override_settings
from django.urls import path
from django.views.decorators.cache import cache_page

from harness.waiting import wait_until

pytestmark = pytest.mark.release_only

settings.configure(
    SECRET_KEY="for tests",
    ALLOWED_HOSTS=["testserver"],
    ROOT_URLCONF=__name__,
    MIDDLEWARE=["django.contrib.sessions.middleware.SessionMiddleware"],
    SESSION_ENGINE="django.contrib.sessions.backends.cache",
    TIME_ZONE=None,  # Or it sets that of this process.
    USE_TZ=False,
    LOGGING_CONFIG=None,
)
django.setup()


def visit(request):
    request.session["visits"] = request.session.get("visits", 0) + 1
    return HttpResponse(request.session["visits"])


def log_out(request):
    request.session.flush()
    return HttpResponse()


@cache_page(1000)
def page(_request):
    return HttpResponse(cache.incr("renderings"))


urlpatterns = [path("visit", visit), path("log-out", log_out), path("page", page)]


@pytest.fixture
def use(stack):
    """Makes these nodes the cache. Django writes to the first, and reads from the others."""

    def use_nodes(*nodes):
        backend = {
            "BACKEND": "django.core.cache.backends.redis.RedisCache",
            "LOCATION": [f"redis://127.0.0.1:{node.port}" for node in nodes],
        }
        stack.enter_context(override_settings(CACHES={"default": backend}))

    return use_nodes


def test_each_call_of_the_cache_works(use, primary):
    use(primary)
    cache.set("user", {"name": "Zoë"})
    assert cache.get("user") == {"name": "Zoë"}
    assert [cache.add("user", 1), cache.add("count", 1)] == [False, True]
    assert [cache.incr("count", 10), cache.decr("count")] == [11, 10]
    assert cache.get_or_set("lazy", lambda: [1, 2]) == [1, 2]
    cache.set_many({"a": 1, "b": None}, timeout=1000)
    assert cache.get_many(["a", "b", "none"]) == {"a": 1, "b": None}
    assert 300 < primary.run("TTL", ":1:a") <= 1000
    assert [cache.touch("a", None), cache.touch("none")] == [True, False]
    assert primary.run("TTL", ":1:a") == -1
    assert cache.incr_version("a") == 2
    assert [cache.has_key("a"), cache.get("a", version=2)] == [False, 1]
    cache.delete_many(["b", "lazy"])
    assert [cache.delete("b"), cache.delete("count")] == [False, True]
    cache.set("brief", 1, timeout=1)
    wait_until(lambda: cache.get("brief") is None)
    cache.clear()
    assert primary.run("DBSIZE") == 0


def test_it_reads_from_a_replica(use, primary, replica):
    use(primary, replica)
    cache.set("k", "v")
    replica.catch_up(primary)
    assert cache.get("k") == "v"
    assert [node.info()["keyspace_hits"] for node in (primary, replica)] == [0, 1]


def test_a_cached_page_is_rendered_once(use, primary):
    use(primary)
    cache.set("renderings", 0)
    assert [Client().get("/page").content for _ in range(2)] == [b"1", b"1"]


def test_sessions_are_apart_and_outlast_a_restart(use, primary):
    use(primary)
    one, other = Client(), Client()
    assert [each.get("/visit").content for each in (one, one, other)] == [b"1", b"2", b"1"]
    primary.restart()
    assert one.get("/visit").content == b"3"
    one.get("/log-out")
    (key,) = primary.redis().keys()
    assert 0 < primary.run("TTL", key) <= settings.SESSION_COOKIE_AGE
    assert [each.get("/visit").content for each in (one, other)] == [b"1", b"2"]
