"""A small model that runs in this process, on the CPU. The calls in flight are answered in one batch."""

import asyncio
import importlib.util
import os
import re
import threading
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from evolve.core.errors import Fault
from evolve.core.model_settings import settings_of
from evolve.core.records import Prompt, Reply
from evolve.core.settings import Settings
from evolve.core.threads import cores, in_thread
from evolve.models.base import CallFailed, Configured
from evolve.models.messages import messages_of

DEFAULT = "HuggingFaceTB/SmolLM2-360M-Instruct"
BATCH = 16
# A batch that is not full starts after this many seconds with no new call. A full one costs little more.
GATHERING_SECONDS = 0.5
MOST_THREADS = 16
TEMPERATURE = 0.9
SPARE_TOKENS = 96  # A reply may be this much longer than its prompt's code.

_SENTENCE = re.compile(r"\S.*(\n|[.!] )")
_UNINDENTED_LINE = re.compile(r"\n[^\s)\]}]")


@dataclass
class _Request:
    """A call that waits for its reply."""

    prompt: Prompt
    random_seed: int
    tokens: list[int]
    most_reply_tokens: int
    reply: asyncio.Future[Reply]

    def deliver(self, reply: Reply) -> None:
        """Hand the reply to the call, unless that has been cancelled."""
        if not self.reply.done():
            self.reply.set_result(reply)


class Local(Configured):
    """A model that is loaded with transformers. Calls wait in a queue, and one task answers them."""

    free = True
    small = True

    def __init__(self, name: str, settings: Settings) -> None:
        super().__init__(name, settings_of(name, settings))
        self._batch_size = min(BATCH, settings.concurrency or BATCH, self._own.concurrency or BATCH)
        named_source = self._own.model.partition("/")[2]  # This is what follows "local/", if anything does.
        self._source = os.path.expanduser(named_source or DEFAULT)
        self._queue: asyncio.Queue[_Request] = asyncio.Queue()
        self._server: asyncio.Task[None] | None = None
        self._generating = threading.Lock()
        self._closed = False

    async def open(self) -> None:
        if not all(map(importlib.util.find_spec, ("torch", "transformers"))):
            raise Fault("The local model needs torch and transformers: pip install 'evolve-engine[local]'.")
        await in_thread(self._load)
        self._server = asyncio.create_task(self._serve())

    def ceiling(self, input_tokens: int, max_tokens: int | None = None) -> float:
        return 0.0

    async def complete(self, prompt: Prompt, random_seed: int) -> Reply:
        """Put a prompt in the queue for the next batch, and wait for its reply."""
        messages = messages_of(prompt, marks_cache=False)
        chat = self._tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
        tokens = self._tokenizer.encode(chat + prompt.opening, add_special_tokens=False)
        most_reply_tokens = self._most_reply_tokens(prompt)
        needed = len(tokens) + most_reply_tokens
        available = getattr(self._network.config, "max_position_embeddings", needed)
        if needed > available:
            raise CallFailed("too_long", f"it needs {needed} tokens, and the model has {available}")
        reply: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
        self._queue.put_nowait(_Request(prompt, random_seed, tokens, most_reply_tokens, reply))
        return await reply

    async def close(self) -> None:
        """Stop answering, and wait for torch. Python aborts if it exits in the middle of torch's step."""
        self._closed = True
        if self._server:
            self._server.cancel()
        await in_thread(self._generating.acquire)
        self._generating.release()

    def _load(self) -> None:
        """Load the tokenizer and the network onto the CPU, since a GPU is for timing candidates."""
        import torch
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        # On a CPU that has no instructions for it, bfloat16 is many times slower.
        features = torch.cpu.get_capabilities()
        has_bfloat16 = any(present for feature, present in features.items() if "bf16" in feature)
        dtype = torch.bfloat16 if has_bfloat16 else torch.float32
        try:
            self._tokenizer = self._load_pretrained(transformers.AutoTokenizer)
            self._network = self._load_pretrained(transformers.AutoModelForCausalLM, dtype=dtype).eval()
        except (OSError, ValueError) as error:
            what = "folder" if Path(self._source).is_dir() else "name, and that the model hub can be reached"
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            raise Fault(f"The model {self._source} cannot be loaded ({cause}); check the {what}.") from None
        if not self._tokenizer.chat_template:
            raise Fault(f"The model {self._source} has no chat template; name an instruction-tuned model.")

    def _load_pretrained(self, loader: Any, **options: Any) -> Any:
        """Load from the cache, which needs no network. If that fails, download with a progress bar."""
        import transformers

        with suppress(OSError):
            return loader.from_pretrained(self._source, local_files_only=True, **options)
        transformers.logging.enable_progress_bar()
        return loader.from_pretrained(self._source, **options)

    def _most_reply_tokens(self, prompt: Prompt) -> int:
        """Return how long a reply may be. Unless the user says, it is about as long as the request."""
        user_tokens = len(self._tokenizer.encode(prompt.user))
        opening_tokens = len(self._tokenizer.encode(prompt.opening))
        usual = max(user_tokens - opening_tokens, 0) + SPARE_TOKENS
        most = self._own.max_tokens or prompt.max_tokens or usual
        return min(most, prompt.max_tokens or most)

    async def _serve(self) -> None:
        """Answer one batch after another, until the model is closed."""
        loop = asyncio.get_running_loop()
        while True:
            batch = await self._next_batch()
            try:
                for temperature in {request.prompt.temperature for request in batch}:
                    alike = [request for request in batch if request.prompt.temperature == temperature]
                    await in_thread(partial(self._generate, alike, temperature, loop))
            except Exception as error:
                for request in batch:
                    if not request.reply.done():
                        request.reply.set_exception(Fault(f"The local model failed: {error}"))

    async def _next_batch(self) -> list[_Request]:
        """Wait for a request, and then gather more until the batch is full or no more come."""
        batch = [await self._queue.get()]
        with suppress(TimeoutError):
            while len(batch) < self._batch_size:
                batch.append(await asyncio.wait_for(self._queue.get(), GATHERING_SECONDS))
        return batch

    def _generate(
        self, batch: list[_Request], temperature: float | None, loop: asyncio.AbstractEventLoop
    ) -> None:
        """Write the replies to a batch. This runs in a thread of its own.

        Each reply is delivered as it ends, so that its evaluation need not wait for the longest.
        """
        import torch

        from evolve.models.decoding import sample

        # A core is left for evaluation, since one of torch's threads that is held up stalls them all.
        torch.set_num_threads(max(1, min(cores() - 1, MOST_THREADS)))
        if temperature is None:
            temperature = TEMPERATURE if self._own.temperature is None else self._own.temperature
        prompts = [request.tokens for request in batch]
        random_seeds = [request.random_seed for request in batch]
        written: list[list[int]] = [[] for _ in batch]
        done: set[int] = set()
        with self._generating:
            for step in sample(self._network, prompts, random_seeds, temperature, done):
                if self._closed:
                    return
                for row, token in step:
                    written[row].append(token)
                    reply = self._reply_if_finished(batch[row], written[row])
                    if reply:
                        done.add(row)
                        loop.call_soon_threadsafe(batch[row].deliver, reply)

    def _reply_if_finished(self, request: _Request, written: list[int]) -> Reply | None:
        """Return the reply that these tokens make, or None if the model is to go on writing."""
        opening = request.prompt.opening
        text = opening + self._tokenizer.decode(written, skip_special_tokens=True)
        has_ended = written[-1] == self._tokenizer.eos_token_id
        if "def " in opening:
            # What follows the function that it was to finish is chatter or an example, which nothing reads.
            after_function = _UNINDENTED_LINE.search(text, len(opening))
            if after_function:
                text = text[: after_function.start()].rstrip() + "\n```"
                has_ended = True
        elif opening.endswith(":") and _SENTENCE.search(text, len(opening)):
            has_ended = True  # An opening such as "VERDICT:" asks for the rest of one sentence.
        if not has_ended and len(written) < request.most_reply_tokens:
            return None
        finish_reason = "stop" if has_ended else "length"
        return Reply(text, finish_reason, len(request.tokens), len(written), cost_usd=0.0)
