"""Providers with one fault each fail the skill and web suites."""

import pytest

from dsh_skill import Skill, SkillProvider
from dsh_testing.suites.skill import Shelf, SkillProviderSuite
from dsh_testing.suites.web import KEY, FetchSuite, SearchSuite
from dsh_testing.web_server import WebServer
from dsh_web import FetchProvider, Found, Page, SearchProvider, Source, WebError


class NeverRereads(SkillProvider):
    def __init__(self):
        self.skills = {}

    async def put(self, name, text):
        self.skills.setdefault(name, Skill(name, f"About {name}", text.split("\n")[-2], name))

    async def list(self, session):
        return [*self.skills.values()]


class Careless(SearchProvider, FetchProvider):
    async def search(self, query, max_results):
        if query == "anything":
            raise WebError("WEB_PROVIDER_ERROR", f"bad {KEY}")
        return Found([Source("https://a.example/", "a")] * max_results)

    async def fetch(self, url):
        return Page(url, 200, "text", "")


@pytest.mark.parametrize("test", [name for name in vars(SkillProviderSuite) if "test_" in name])
async def test_the_skill_suite_can_fail(test):
    provider = NeverRereads()
    with pytest.raises(AssertionError):
        await getattr(SkillProviderSuite(), test)(Shelf(provider, provider.put))


@pytest.mark.parametrize("test", [name for name in vars(SearchSuite) if "test_" in name])
async def test_the_search_suite_can_fail(test):
    with WebServer() as server, pytest.raises(AssertionError):
        await getattr(SearchSuite(), test)((Careless(), server, list))


@pytest.mark.parametrize("test", [name for name in vars(FetchSuite) if "test_" in name])
async def test_the_fetch_suite_can_fail(test):
    with WebServer() as server, pytest.raises((AssertionError, pytest.fail.Exception)):
        await getattr(FetchSuite(), test)((Careless(), server))
