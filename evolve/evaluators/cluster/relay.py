"""Carry scorers' questions from the nodes of a cluster to the engine's models, and the answers back."""

import asyncio

from evolve.evaluators.messages import AskModel, ModelFailed, ModelReplied

ModelAnswer = ModelReplied | ModelFailed


class QuestionRelay:
    """A Ray actor that holds each question until the engine has fetched and answered it."""

    def __init__(self) -> None:
        self._questions: asyncio.Queue[tuple[int, str, AskModel]] = asyncio.Queue()
        self._answers: dict[int, asyncio.Future[ModelAnswer]] = {}

    async def ask(self, evaluation_id: str, question: AskModel) -> ModelAnswer:
        """Queue a question from a node, and return the engine's answer to it."""
        answer: asyncio.Future[ModelAnswer] = asyncio.get_running_loop().create_future()
        number = id(answer)
        self._answers[number] = answer
        self._questions.put_nowait((number, evaluation_id, question))
        return await answer

    async def next_question(self) -> tuple[int, str, AskModel]:
        """Wait for a question, and return its number, the id of its evaluation, and the question."""
        return await self._questions.get()

    async def answer(self, number: int, answer: ModelAnswer) -> None:
        """Pass the engine's answer on to the node that asked the question with this number."""
        self._answers.pop(number).set_result(answer)
