"""A small chat model whose reply is held to one of a few words, as a server's "enum" format does."""

import copy
import os
from collections.abc import Sequence
from functools import lru_cache

import torch
import transformers


class Chooser:
    """Replies with the likeliest of `words`. The start that requests share is read only once."""

    def __init__(self, name: str, words: Sequence[str], opening: str) -> None:
        """Load the model. Each reply is taken to begin with `opening`, which the word then follows."""
        torch.set_num_threads(1)
        transformers.logging.disable_progress_bar()
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        self._network = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
        self._words = words
        self._opening = opening
        self._first_tokens = [self._tokenizer.encode(f" {word}")[0] for word in words]
        self._cache_of = lru_cache(8)(self._read)

    @torch.inference_mode()
    def answer(self, system: str, inputs: Sequence[str]) -> list[str]:
        """Return the reply to each input under this system prompt."""
        prompts = [self._tokens(system, text) for text in inputs]
        shared = tuple(os.path.commonprefix([self._tokens(system, "~"), *prompts]))  # noqa: RUF071
        cache = copy.deepcopy(self._cache_of(shared))
        cache.batch_repeat_interleave(len(prompts))
        rests = [torch.tensor(prompt[len(shared) :]) for prompt in prompts]
        # The padding comes last, so no real token attends to it.
        padded = torch.nn.utils.rnn.pad_sequence(rests, batch_first=True)
        states = self._network.model(padded, cache=cache, use_cache=True).last_hidden_state
        last = torch.stack([row[len(rest) - 1] for row, rest in zip(states, rests, strict=True)])
        logits = last @ self._network.lm_head.weight[self._first_tokens].T
        return [self._words[choice] for choice in logits.argmax(1)]

    def _read(self, tokens: tuple[int, ...]) -> object:
        return self._network.model(torch.tensor([tokens]), use_cache=True).cache

    def _tokens(self, system: str, text: str) -> list[int]:
        messages = [{"role": "system", "content": system}, {"role": "user", "content": text}]
        chat = self._tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
        return self._tokenizer.encode(chat + self._opening, add_special_tokens=False)
