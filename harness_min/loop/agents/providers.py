"""One request to a model, through its provider's own library. Those are imported only here.

The libraries wait and retry after a rate limit, an overload or a lost connection, for as long as
the server's Retry-After says. What they give up on is raised as one of three errors.
"""

import importlib
import os
import re
import time
from dataclasses import dataclass
from typing import Any

from harness_min.loop import text
from harness_min.loop.store.layout import WorkspaceError

RETRIES = 5  # about 15 s of waiting where the server names no delay
_FIRST_PAUSE = 0.5  # seconds, as in the libraries
_CLAUDE_REPLY = 32_000  # Anthropic requires a limit, and every Claude from 3.7 on allows this one
# No status code says this. These are the words of OpenAI, Anthropic, vLLM and llama.cpp.
_TOO_LONG = re.compile(r"context.(length|size|window|limit)|prompt is too long", re.IGNORECASE)


class TooLong(Exception):
    """The prompt does not fit the model's context."""


@dataclass
class Completion:
    text: str
    cut_off: bool
    input_tokens: int | None
    output_tokens: int | None


class Provider:
    library: str
    variable: str  # holds the key

    def __init__(self, model: str, base_url: str | None, reply_tokens: int | None) -> None:
        self.model, self.base_url, self.reply_tokens = model, base_url, reply_tokens
        self._key = os.environ.get(self.variable, "").strip()
        if not self._key and not base_url:
            raise WorkspaceError(
                f"--model {model} needs a key in {self.variable}. For another provider, or a "
                "server of your own, give --base-url."
            )
        if not (self._key.isascii() and self._key.isprintable()):
            raise WorkspaceError(f"{self.variable} holds characters that no key has.")
        try:
            self.sdk = importlib.import_module(self.library)
            self._prices = importlib.import_module("genai_prices")
        except ImportError as error:
            raise WorkspaceError(
                f"--model needs the package {error.name}. In a checkout, run `make setup` or "
                '`pip install ".[model]"`.'
            ) from None

    def connect(self, timeout: float) -> Any:
        raise NotImplementedError

    def _request(self, client: Any, prompt: str) -> Completion:
        raise NotImplementedError

    def complete(self, client: Any, prompt: str) -> Completion:
        """Raises TooLong, TimeoutError, or a WorkspaceError if asking again would not help."""
        try:
            return self._request(client, prompt)
        except self.sdk.APITimeoutError:
            raise TimeoutError from None
        except self.sdk.APIConnectionError as error:
            raise WorkspaceError(
                f"Cannot reach {client.base_url}: {error.__cause__ or error}"
            ) from None
        except self.sdk.APIError as error:
            status, said = getattr(error, "status_code", None), text.line(str(error), 2000)
            if status == 413 or (status != 429 and _TOO_LONG.search(said)):
                raise TooLong(said) from None
            advice = "Run the same command again to go on."
            if status in (401, 403):
                advice = f"Check the API key in {self.variable}."
            elif status == 404:
                advice = "Check the model's name, and that a --base-url ends in /v1."
            raise WorkspaceError(
                f"{client.base_url} refused the request. {advice}\n{said}"
            ) from None

    def usd(self, client: Any, completion: Completion) -> float | None:
        """The list price, if the table that comes with genai-prices has this host and model."""
        if completion.input_tokens is None:
            return None
        usage = self._prices.Usage(
            input_tokens=completion.input_tokens, output_tokens=completion.output_tokens
        )
        try:
            price = self._prices.calc_price(
                usage, self.model, provider_api_url=str(client.base_url)
            )
        except LookupError:
            return None
        return float(price.total_price)


class OpenAI(Provider):
    """OpenAI, and every server that speaks its chat-completions protocol."""

    library, variable = "openai", "OPENAI_API_KEY"

    def connect(self, timeout: float) -> Any:
        key = self._key or "none"  # the library wants one, and a local server does not
        return self.sdk.OpenAI(
            api_key=key, base_url=self.base_url, timeout=timeout, max_retries=RETRIES
        )

    def _request(self, client: Any, prompt: str) -> Completion:
        # OpenAI has renamed the limit, and not all other servers have followed.
        name = "max_tokens" if self.base_url else "max_completion_tokens"
        limit = {name: self.reply_tokens} if self.reply_tokens else {}
        try:
            reply = client.chat.completions.create(
                model=self.model, messages=[{"role": "user", "content": prompt}], **limit
            )
            choice, usage = reply.choices[0], reply.usage
            return Completion(
                choice.message.content or choice.message.refusal or "",
                choice.finish_reason
                in ("length", "content_filter", "insufficient_system_resource"),
                usage.prompt_tokens if usage else None,
                usage.completion_tokens if usage else None,
            )
        except (AttributeError, IndexError, TypeError, ValueError):
            raise WorkspaceError(
                f"What {client.base_url} answered is no chat completion. Check --base-url."
            ) from None


class Anthropic(Provider):
    library, variable = "anthropic", "ANTHROPIC_API_KEY"

    def connect(self, timeout: float) -> Any:
        return self.sdk.Anthropic(api_key=self._key, timeout=timeout, max_retries=RETRIES)

    def _request(self, client: Any, prompt: str) -> Completion:
        reply = self._streamed(client, prompt)
        return Completion(
            "".join(block.text for block in reply.content if block.type == "text"),
            reply.stop_reason in ("max_tokens", "model_context_window_exceeded"),
            reply.usage.input_tokens,
            reply.usage.output_tokens,
        )

    def _streamed(self, client: Any, prompt: str) -> Any:
        """Stream, since a network may drop a connection that is silent for minutes.

        The library retries only up to a stream's start, and an overload can come after that.
        """
        trouble = "it ended early"
        for tries in range(RETRIES + 1):
            time.sleep(_FIRST_PAUSE * (2**tries - 1))
            with client.messages.stream(
                model=self.model,
                max_tokens=self.reply_tokens or _CLAUDE_REPLY,
                messages=[{"role": "user", "content": prompt}],
            ) as stream:
                try:
                    if (reply := stream.get_final_message()).stop_reason:
                        return reply
                except Exception as error:  # the network's errors come through unwrapped
                    trouble = text.line(str(error)) or trouble
        raise WorkspaceError(
            f"The reply of {client.base_url} kept breaking off: {trouble}. Run the same command "
            "again to go on."
        )


def choose(model: str, base_url: str | None, reply_tokens: int | None) -> Provider:
    if base_url:
        return OpenAI(model, base_url, reply_tokens)
    name = model.removeprefix("anthropic/").removeprefix("openai/")
    return (Anthropic if name.startswith("claude") else OpenAI)(name, None, reply_tokens)
