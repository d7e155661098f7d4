import pytest

from dsh_testing.suites.llm import LlmSuite


class TestDeepSeek(LlmSuite):
    @pytest.fixture
    def connect(self, connect_over):
        return connect_over("deepseek")
