import json
from datetime import UTC, datetime
from urllib.parse import urlsplit

import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot
from hypothesis import given
from hypothesis import strategies as st

from dsh_llm import CallConfig, ModelInfo, Usage
from dsh_llm_http import _catalogue, _discovery, catalogued
from dsh_llm_http._endpoint import Endpoint
from dsh_testing.model_server import CURRENT_ROUTES, ModelServer

ROWS = [json.loads(line)["id"].split("/", 1) for line in _catalogue._text().splitlines()]


@pytest.mark.parametrize("now", ["2026-12-25 02:30", "2026-12-25 12:00", "2027-02-01 06:00"])
@pytest.mark.parametrize("prompt", [1000, 272_000, 272_001])
def test_costs_are_those_of_the_library_in_every_tier_and_hour(monkeypatch, now, prompt):
    monkeypatch.setattr(_catalogue, "_now", lambda: now)
    ours = Usage(
        input_tokens=prompt - 300, output_tokens=50, cache_read_tokens=200, cache_write_tokens=100
    )
    theirs = genai_prices.Usage(
        input_tokens=prompt, output_tokens=50, cache_read_tokens=200, cache_write_tokens=100
    )
    moment = datetime.fromisoformat(now).replace(tzinfo=UTC)
    known = {(p.id, model.id) for p in get_snapshot().providers for model in p.models}
    compared = 0
    for vendor, model in ROWS:
        if (provider := vendor.replace("gemini", "google"), model) in known:
            cost = genai_prices.calc_price(
                theirs, model, provider_id=provider, genai_request_timestamp=moment
            )
            if cost.model.id == model:
                price = catalogued(vendor, model).price
                assert price.of(ours) == pytest.approx(float(cost.total_price)), model
                compared += 1
    assert compared > 150


def test_a_snapshot_is_found_by_its_model_and_a_part_of_a_name_is_not():
    assert catalogued("openai", "gpt-5.5-2026-04-23") == catalogued("openai", "gpt-5.5")
    for name in ("gpt-5.", 'gpt-5.5","window', "", "\n"):
        assert catalogued("openai", name) == ModelInfo()


async def test_each_recommended_model_is_current_and_known(talk):
    async with talk("openai", []) as chat:
        recommended = [each for each in chat.llm.recommended_models() if each.provider != "ollama"]
        assert len(recommended) == 7
        for model in recommended:
            info = chat.llm.model_info(model)
            assert (info.window > 100_000, info.price.input > 0) == (True, True)
            assert model in chat.llm.usable_models()


async def test_another_service_is_not_given_the_vendors_prices(talk):
    settings = {"providers": ["gateway"], "base_url": "http://gateway.test/v1"}
    async with talk("openai", [], **settings) as chat:
        info = chat.llm.model_info(CallConfig.parse("gateway/gpt-6.2-sol"))
    assert (info.window, info.price) == (1_050_000, None)


@pytest.mark.parametrize("name", ["responses", "gemini", "mistral", "groq", "openrouter"])
async def test_a_cap_that_nobody_set_is_not_sent(talk, name):
    async with talk(name, ["Hi"]) as chat:
        await chat.ask()
    assert not [key for key in chat.server.requests[0].body if key.startswith("max_")]


@pytest.mark.parametrize(
    ("name", "settings", "reserved"),
    [("groq", {}, 16_384), ("groq", {"max_output_tokens": 65_536}, None), ("responses", {}, None)],
)
async def test_a_cap_that_is_not_sent_does_not_take_half_the_window(talk, name, settings, reserved):
    async with talk(name, [], **settings) as chat:
        assert chat.llm.model_info(chat.config).reserved_tokens == reserved


@pytest.mark.parametrize(
    ("route", "local", "is_free"),
    [
        ("anthropic/claude-opus-5-6", None, False),
        (CURRENT_ROUTES["anthropic"], None, False),
        (CURRENT_ROUTES["openrouter"], None, False),
        (CURRENT_ROUTES["ollama"], None, True),
        ("openai/gpt-test", "vllm", True),
        ("openai/any-name", "llama.cpp", True),
    ],
)
async def test_the_server_tells_the_window_once(talk, route, local, is_free):
    async with talk("openai", [], route=route, serving={"window": 12_345, "local": local}) as chat:
        info = await chat.llm.discover(chat.config)
        lookups = len(chat.server.lookups)
        assert await chat.llm.discover(chat.config) == info
    assert (info.window, len(chat.server.lookups)) == (12_345, lookups)
    assert bool(info.price and info.price.input == 0) == is_free


async def test_the_profile_outranks_the_server(talk):
    async with talk("ollama", [], window=50_000, serving={"window": 12_345}) as chat:
        assert (await chat.llm.discover(chat.config)).window == 50_000


async def test_a_listing_loads_no_model_and_leaves_out_vendors_with_no_key(talk, monkeypatch):
    async with talk("ollama", []) as chat:
        monkeypatch.delenv("GROQ_API_KEY")
        routes = [each.route for each in await chat.llm.discover_models()]
    assert {CURRENT_ROUTES["ollama"], "anthropic/claude-opus-5-6", "openai/gpt-test"} < {*routes}
    assert not [route for route in routes if route.startswith(("groq/", "openai-responses/"))]
    assert "anthropic/claude-sonnet-4-5" not in routes
    assert not [path for path in chat.server.lookups if "generate" in path]


async def test_a_server_that_tells_nothing_leaves_the_catalogue(talk, deaf_address):
    with ModelServer([]) as other:
        for url in (deaf_address, f"{other.url}/elsewhere"):
            async with talk("openrouter", [], base_url=url) as chat:
                assert (await chat.llm.discover(chat.config)).window == 1_000_000


KEYS = st.sampled_from(
    [
        "data",
        "id",
        "models",
        "name",
        "owned_by",
        "max_model_len",
        "context_length",
        "pricing",
        "prompt",
        "completion",
        "capabilities",
        "supported",
        "max_input_tokens",
        "model_info",
        "parameters",
        "supported_parameters",
    ]
)
LEAVES = st.sampled_from([None, True, -1, 1e999, 4096, "m", "nan", "library", "llamacpp", "vllm"])
JSON = st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner))


@given(st.sampled_from(sorted(_discovery._KINDS)), st.sampled_from([None, "m"]), JSON)
async def test_no_answer_to_a_look_up_is_an_error(kind, model, row):
    class Strange:
        async def look_up(self, endpoint, path, body, seconds):
            listed = row | {"id": "m"} if isinstance(row, dict) else row
            return {"data": [listed]} if "models" in path and "/m" not in path[-2:] else row

    endpoint = Endpoint(urlsplit("http://127.0.0.1/v1"), "", None, "", {})
    found = await _discovery.discover(kind, _discovery.Server(Strange(), endpoint), model)
    assert all(info.window is None or info.window > 0 for info in found.values())
