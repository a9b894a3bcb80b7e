"""The one writer of a campaign's database."""

import asyncio
import hashlib
import json
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import IO, Any, Self

from sqlite_utils import Database

from evolve.core.errors import Fault
from evolve.core.records import (
    SEED,
    CallPurpose,
    Choice,
    Evaluation,
    IslandEvent,
    Prompt,
    Purpose,
    Reply,
    Ticket,
    purpose_of,
)
from evolve.core.text import SECONDS_AN_HOUR, redactor, storable
from evolve.store import folder as folders
from evolve.store import keeping
from evolve.store.artifacts import add_artifact
from evolve.store.best import BestFolder
from evolve.store.reader import Reader, Row
from evolve.store.schema import change_evaluation, recount
from evolve.store.spare import SpareFile

_CODE_BLOCK = re.compile(r"(?ms)^(`{3,})[^`\n]*\n(?P<code>.*?)^\1$")
_CACHE_KIB = 65536  # The cache is large because the indexes of digests are read at random.

# An evaluation for one of these purposes belongs to the attempt that made its program.
_PART_OF_AN_ATTEMPT = (Purpose.STAGE, Purpose.SEARCH, Purpose.REPEAT)
# A program's score is the mean of its evaluations for these purposes.
_PART_OF_THE_SCORE = (Purpose.SEARCH, Purpose.REPEAT)


def release() -> str:
    """Return the version of evolve that is running."""
    try:
        return version("evolve-engine")
    except PackageNotFoundError:
        return "not installed"


class Store(Reader):
    """A reader that may also write. It holds the folder's lock, so a campaign has only one at a time.

    Get one from `create` or `open`, and use it in a `with` block.
    """

    launch: int  # This is the id of the latest launch, which `begin_launch` makes the present one.

    def __init__(self, folder: Path, db: Database, lock: IO[bytes]) -> None:
        super().__init__(folder, db)
        self._lock = lock
        self._spare = SpareFile(folder)
        self._redact = redactor()
        self._best_folder = BestFolder(self)
        self._sync_lock = asyncio.Lock()
        self._syncs_begun = 0
        # This is called with a sentence for the user whenever a file of theirs is renamed.
        self.say: Callable[[str], None] = lambda line: None

    @classmethod
    @contextmanager
    def create(cls, folder: Path, pickled: bytes | None = None) -> Iterator[Self]:
        """Make a new campaign, which the caller fills in the `with` block.

        The database gets its real name only when the block has ended, so a campaign is whole or absent.
        """
        with folders.explained(folder, "made"):
            folder.mkdir(parents=True, exist_ok=True)
            with folders.lock(folder) as lock:
                folders.check_unused(folder)
                for leftover in folder.glob(f"{folders.DRAFT}*"):
                    leftover.unlink()
                if pickled:
                    (folder / folders.PICKLE).write_bytes(pickled)
                draft = folder / folders.DRAFT
                with cls(folder, folders.connect(draft, "rwc"), lock) as store:
                    with store.writing():
                        yield store
                    store.db.enable_wal()
                    store.db.close()
                    draft.rename(folder / folders.DATABASE)

    @classmethod
    def open(cls, folder: Path) -> Self:
        """Open a campaign for writing, and store any replies that a full disk kept out of it last time."""
        with folders.explained(folder, "opened"), folders.gate(folder):
            return cls._open(folder)

    @classmethod
    @contextmanager
    def borrow(cls, folder: Path) -> Iterator["Store | None"]:
        """Open a campaign for a moment's writing, or give None if another process is writing to it."""
        with folders.explained(folder, "written"), folders.gate(folder), ExitStack() as stack:
            store = None
            with suppress(folders.Busy):
                store = stack.enter_context(cls._open(folder))
            yield store

    @classmethod
    def _open(cls, folder: Path) -> Self:
        with ExitStack() as on_failure:
            lock = on_failure.enter_context(folders.lock(folder))
            store = cls(folder, folders.connect(folder / folders.DATABASE, "rw"), lock)
            on_failure.callback(store.db.close)
            # With this setting a commit survives a kill. It takes `flush` to survive a power cut.
            store.db.execute("PRAGMA synchronous = NORMAL")
            store.db.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
            with store.writing():
                for call, reply in store._spare.earlier_replies():
                    store._update("calls", call, **_reply_columns(reply))
            store.launch = store.one("SELECT max(id) FROM launches")
            on_failure.pop_all()
        return store

    def __exit__(self, *error: object) -> None:
        self.db.close()
        self._spare.release()
        self._lock.close()

    def writing(self) -> AbstractContextManager[None]:
        """Make all that a `with` block writes one transaction, or a part of the one that is already open.

        Nothing in the block may await, since another task's writes would then join the transaction.
        """
        return nullcontext() if self.db.conn.in_transaction else self._transaction()

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        # A reader holds SQLite's write lock for an instant when it recovers the log after a kill. A
        # transaction waits for that only if it asks for the lock before its first read.
        with folders.explained(self.folder, "written"):
            self.db.execute("BEGIN IMMEDIATE")
            try:
                yield
                self.db.execute("COMMIT")
            except BaseException:
                self.db.rollback()
                raise

    async def flush(self) -> None:
        """Wait until all that has been written is on the disk.

        A sync that is under way may miss the latest writes, so all who call during one share the next.
        """
        needed_sync = self._syncs_begun + 1
        async with self._sync_lock:
            if self._syncs_begun < needed_sync:
                self._syncs_begun += 1
                await asyncio.to_thread(self.sync)

    def sync(self) -> None:
        """Do what `flush` does, but block until it is done."""
        with suppress(OSError):
            folders.sync(self.folder / f"{folders.DATABASE}-wal")

    def _clean(self, value: Any) -> Any:
        """Return a value as it may be stored: a text loses any API key, and whatever SQLite cannot hold."""
        return storable(self._redact(value)) if isinstance(value, str) else value

    def _insert(self, table: str, verb: str = "INSERT", **row: Any) -> int:
        """Add a row to a table, and return its id."""
        columns = ", ".join(row)
        placeholders = ", ".join("?" * len(row))
        values = list(map(self._clean, row.values()))
        with self.writing():
            cursor = self.db.execute(f"{verb} INTO {table} ({columns}) VALUES ({placeholders})", values)
        return cursor.lastrowid or 0

    def _update(self, table: str, row_id: int, **changes: Any) -> None:
        """Change some columns of one row."""
        assignments = ", ".join(f"{name} = ?" for name in changes)
        values = map(self._clean, changes.values())
        with self.writing():
            self.db.execute(f"UPDATE {table} SET {assignments} WHERE id = ?", [*values, row_id])

    def _text_id(self, text: str) -> int:
        """Return the id of a text, and store the text first if it is new. Equal texts are stored once."""
        digest = hashlib.blake2b(storable(text).encode(), digest_size=16).digest()
        known = self.one("SELECT id FROM texts WHERE digest = ?", digest)
        return int(known or self._insert("texts", digest=digest, text=text))

    # The campaign

    def set_facts(self, **facts: Any) -> None:
        """Store values under their names, for `fact` to read."""
        for key, value in facts.items():
            self._insert("campaign", "REPLACE", key=key, value=json.dumps(value))

    def drop_facts(self, *keys: str) -> None:
        with self.writing():
            for key in keys:
                self.db.execute("DELETE FROM campaign WHERE key = ?", [key])

    def _set_flag(self, fact: str) -> None:
        """Store that a fact is true, without writing anything if it is stored already."""
        self._insert("campaign", "INSERT OR IGNORE", key=fact, value="true")

    def add_dependencies(self, digests: Mapping[str, str | None]) -> None:
        """Store the digests of files that the scores depend on."""
        with self.writing():
            for name, digest in digests.items():
                self._insert("dependencies", "REPLACE", name=name, digest=digest)

    def replace_dependencies(self, digests: Mapping[str, str | None]) -> None:
        """Store these digests in place of all the earlier ones."""
        with self.writing():
            self.db.execute("DELETE FROM dependencies")
            self.add_dependencies(digests)

    def replace_settings(self, settings: Mapping[str, Any]) -> None:
        """Change the settings that the next resume starts from."""
        self._update("launches", self.launches()[-1]["id"], settings=json.dumps(settings))

    def begin_launch(self, command: str, settings: Mapping[str, Any], guards: Any, started: float) -> None:
        """Record that a command has begun to work on the campaign."""
        self.launch = self._insert(
            "launches",
            command=command,
            version=release(),
            settings=json.dumps(settings),
            guards=json.dumps(guards),
            started=started,
            ended=time.time(),
        )

    def note_progress(self, stop_reason: str | None = None) -> None:
        """Record that the present launch has lasted until now and, if it is over, why it stopped."""
        self._update("launches", self.launch, ended=time.time(), stop_reason=stop_reason)

    def fill_prices(
        self, models: Iterable[str], rates: tuple[float, ...] | None, hourly: float | None
    ) -> None:
        """Give a cost to the evaluations, and to the calls to these models, that were stored without one.

        `rates` are the dollars for one token of fresh input, of output and of cached input.
        `hourly` is the dollars for an hour of evaluation.
        """
        with self.writing():
            if rates:
                self._price_calls(models, rates)
            if hourly is not None:
                self._price_evaluations(hourly)

    def _price_calls(self, models: Iterable[str], rates: tuple[float, ...]) -> None:
        sql = """UPDATE calls SET cost_usd = (input_tokens - cached_tokens) * ? + output_tokens * ?
            + cached_tokens * ? WHERE cost_usd IS NULL AND model = ?"""
        unpriced = self.column("SELECT model FROM call_totals WHERE unpriced")
        for model in set(models).intersection(unpriced):
            self.db.execute(sql, [*rates, model])
            recount(self.db, "call")

    def _price_evaluations(self, hourly: float) -> None:
        if self.one("SELECT 1 FROM evaluation_totals WHERE cost_usd IS NULL"):
            sql = "UPDATE evaluations SET cost_usd = seconds * ? / ? WHERE cost_usd IS NULL"
            self.db.execute(sql, [hourly, SECONDS_AN_HOUR])
            recount(self.db, "evaluation")

    # Attempts and calls

    def next_attempt(self) -> int:
        """Return the first attempt id that has not been used."""
        return int(self.one("SELECT coalesce(max(id), 0) + 1 FROM attempts"))

    def begin_attempt(self, number: int, choice: Choice, operator: str, model: str | None) -> None:
        """Store an attempt with its parents. It has no outcome until `end_attempt`."""
        with self.writing():
            self._insert(
                "attempts",
                id=number,
                launch=self.launch,
                island=choice.island,
                operator=operator,
                model=model,
                version=self.scorer_version,
                started=time.time(),
            )
            for position, parent in enumerate(choice.parents):
                self._insert("parents", attempt=number, position=position, program=parent)

    def end_attempt(self, attempt: int, result: Evaluation, gain: float | None = None) -> None:
        """Store an attempt's outcome, and its child's gain over the parent."""
        self._update(
            "attempts",
            attempt,
            outcome=result.outcome,
            error=result.error,
            hint=result.hint,
            gain=gain,
            finished=time.time(),
        )

    def abandon_lost(self) -> list[Ticket]:
        """End the unfinished attempts that have no reply, no trial and no program, and return the others.

        While the spare file holds replies, none is ended: the next launch finds out whose replies they are.
        """
        resumable = []
        for ticket in self.unfinished():
            has_trial = self.one("SELECT 1 FROM trials WHERE attempt = ?", ticket.id)
            if ticket.reply or ticket.program or has_trial:
                resumable.append(ticket)
            elif not self._spare.holds_replies:
                lost = Evaluation("abandoned", error="It was cut off before a reply came.")
                self.end_attempt(ticket.id, lost)
        return resumable

    def reserve_room(self) -> None:
        """Set disk space aside for the replies that may arrive after the disk has filled up."""
        self._spare.reserve()

    def begin_call(
        self,
        attempt: int | None,
        purpose: CallPurpose,
        model: str,
        prompt: Prompt,
        ceiling: float | None = None,
        question: str | None = None,
    ) -> int:
        """Store a call before it is made, and return its id. `ceiling` is the most that it could cost.

        `question` is the key under which the task model's reply can be found again.
        Of an agent's turns only the last results are stored, since its earlier calls hold all the rest.
        """
        with self.writing():
            first_piece, *later_pieces = map(self._text_id, _split_around_code(prompt.user))
            return self._insert(
                "calls",
                attempt=attempt,
                purpose=purpose,
                model=model,
                system=self._text_id(prompt.system),
                user=first_piece,
                user_rest=json.dumps(later_pieces, separators=(",", ":")),
                tool_results=json.dumps(prompt.turns[-1].results) if prompt.turns else None,
                ceiling_usd=ceiling,
                unused=1 if purpose == CallPurpose.JUDGE or question else None,
                question=question,
                started=time.time(),
            )

    def add_reply(self, call: int, reply: Reply) -> None:
        """Store a call's reply. If that fails, keep the reply in the spare file, and raise the Fault."""
        try:
            self._update("calls", call, **_reply_columns(reply))
        except Fault:
            self._spare.keep(call, replace(reply, text=self._clean(reply.text)))
            raise

    def fail_call(self, call: int, error: str) -> None:
        """Record that a call ended with no reply and no bill."""
        columns = _reply_columns(Reply(None, input_tokens=0, output_tokens=0, cost_usd=0.0))
        columns["finish_reason"] = None
        self._update("calls", call, error=error, **columns)

    def drop_question(self, call: int) -> None:
        """See that this call's reply is never looked up, since it does not answer what the scorer asked."""
        self._update("calls", call, question=None, unused=None)

    def mark_used(self, calls: Iterable[int]) -> None:
        """Record that an evaluation rests on these verdicts, so that no other may use them."""
        for call in calls:
            self._update("calls", call, unused=None)

    # Programs and evaluations

    def add_program(self, files: Mapping[str, str], fingerprint: str, attempt: int | None) -> int:
        """Store a program as this attempt's child, and return its id.

        If an earlier program has the same fingerprint, no new one is stored, and the earlier id is returned.
        """
        with self.writing():
            program = self.program_with(fingerprint)
            if program is None:
                program = self._new_program(files, fingerprint)
            if attempt is not None:
                self._update("attempts", attempt, program=program)
                # A program that the search has never scored, such as an ablation's, becomes this attempt's.
                sql = """UPDATE programs SET attempt = :attempt, banned = banned OR EXISTS (
                        SELECT 1 FROM parents JOIN programs parent ON parent.id = parents.program
                        WHERE parents.attempt = :attempt AND parent.banned
                    ) WHERE id = :program AND attempt IS NULL AND score IS NULL AND NOT EXISTS (
                        SELECT 1 FROM evaluations WHERE program = :program AND purpose = 'search'
                    )"""
                self.db.execute(sql, {"attempt": attempt, "program": program})
            return int(program)

    def _new_program(self, files: Mapping[str, str], fingerprint: str) -> int:
        if self.scorer_version > 1:
            # A program that only an earlier scorer has met gives its fingerprint up to the new one.
            sql = "UPDATE programs SET fingerprint = fingerprint || '@' || id WHERE fingerprint = ?"
            self.db.execute(sql, [fingerprint])
        program = self._insert("programs", fingerprint=fingerprint, version=self.scorer_version)
        for name, source in files.items():
            self._insert("files", program=program, name=name, text=self._text_id(source))
        return program

    def first_attempt_of(self, program: int) -> int | None:
        """Return the first attempt that made a program, or None for a seed."""
        return self.one("SELECT attempt FROM programs WHERE id = ?", program)  # type: ignore[no-any-return]

    def add_evaluation(
        self,
        program: int,
        purpose: Purpose,
        scorer: str,
        result: Evaluation,
        cost: float | None,
        round: int = 0,
    ) -> None:
        """Store an evaluation with its artifacts, and bring the program's score up to date.

        For a race or a confirmation, `round` is the id of the last attempt before it.
        """
        columns = _evaluation_columns(result)
        with self.writing():
            attempt = None
            if purpose in _PART_OF_AN_ATTEMPT:
                attempt = self._attempt_that_scores(program)
            if result.kept is not None and purpose == Purpose.SEARCH:
                columns["kept"] = self._text_id(result.kept)
                self._set_flag("inherits")
            if result.judged and scorer in ("score", "confirm", "holdout"):
                self._set_flag("judged holdout" if scorer == "holdout" else "judged")
            evaluation = self._insert(
                "evaluations",
                program=program,
                attempt=attempt,
                purpose=purpose,
                scorer=scorer,
                round=round,
                version=self.scorer_version,
                cost_usd=cost,
                **columns,
            )
            self._add_attachments(evaluation, result)
            if purpose in _PART_OF_THE_SCORE:
                self._update_score(program)

    def _attempt_that_scores(self, program: int) -> int | None:
        """Note that a program takes part under the present scorer, and return the attempt that pays for it.

        There is none for a seed, nor for a program whose attempt ended under an earlier scorer.
        """
        attempt = self.first_attempt_of(program)
        if self.scorer_version == 1:
            return attempt
        self._update("programs", program, version=self.scorer_version)
        is_current = self.one("SELECT version = ? FROM attempts WHERE id = ?", self.scorer_version, attempt)
        return attempt if is_current else None

    def _add_attachments(self, evaluation: int, result: Evaluation) -> None:
        """Store an evaluation's artifacts, and record which verdicts it rests on."""
        self.mark_used(result.verdict_calls)
        for name, data in result.artifacts.items():
            add_artifact(self.db, evaluation, self._clean(name), data)

    def _update_score(self, program: int) -> None:
        """Set a program's score to the mean of those of the search's measurements that succeeded."""
        scores = [score for score in self.measurements(program) if score is not None]
        mean = sum(score / len(scores) for score in scores) if scores else None
        self._update("programs", program, score=mean, measurements=len(scores))

    def add_artifacts(self, program: int, artifacts: Mapping[str, bytes]) -> None:
        """Add artifacts, such as pictures, to the evaluation that first scored a program."""
        sql = "SELECT id FROM current_evaluations WHERE program = ? AND purpose = 'search'"
        evaluation = self.one(sql, program)
        with self.writing():
            for name, data in artifacts.items():
                add_artifact(self.db, evaluation, self._clean(name), data)
        self.mark_best_stale()

    def mark_best_stale(self) -> None:
        """Make the next `write_best` write the folder again, even if the best program is the same."""
        self._best_folder.mark_stale()

    def add_events(self, attempt: int | None, events: Iterable[IslandEvent]) -> None:
        """Record that programs joined or left islands."""
        for event in events:
            self._insert("island_events", attempt=attempt, **vars(event))

    def add_leader(self, program: int, attempts: int) -> None:
        """Record that a program became the best when this many attempts had ended."""
        self._insert("leaders", program=program, attempts=attempts, version=self.scorer_version)

    def add_conclusion(self, round: int, program: int) -> None:
        """Record the winner of the search that ended after the attempt numbered `round`."""
        self._insert(
            "conclusions", "INSERT OR REPLACE", round=round, program=program, version=self.scorer_version
        )

    def discard_samples(self, *purposes: Purpose) -> None:
        """Take the evaluations made so far for these purposes out of every sample. Their cost stays."""
        with self.writing():
            for purpose in purposes:
                self.db.execute("UPDATE evaluations SET round = -1 WHERE purpose = ?", [purpose])

    def discard_other_confirmation(self, round: int, winner: int) -> None:
        """If this round began to confirm another winner, take all of that confirmation out of the samples.

        The seed must be measured beside the new winner, and not at an earlier time.
        """
        of_round = "purpose = 'confirm' AND round = ? AND version = ?"
        values = [round, self.scorer_version]
        sql = f"""SELECT 1 FROM evaluations
            WHERE program NOT IN (?, ?) AND {of_round}"""
        if self.one(sql, SEED, winner, *values):
            with self.writing():
                self.db.execute(f"UPDATE evaluations SET round = -1 WHERE {of_round}", values)

    # The work of agents

    def add_entry(self, attempt: int, kind: str, text: str) -> None:
        """Add an entry to an attempt's transcript."""
        self._insert("transcripts", attempt=attempt, kind=kind, text=text, time=time.time())

    def set_account(self, attempt: int, account: str) -> None:
        self._update("attempts", attempt, account=account)

    def begin_trial(self, attempt: int, files: Mapping[str, str], fingerprint: str) -> None:
        """Store an agent's draft as the attempt's next trial, before it is scored."""
        with self.writing():
            number = self.one("SELECT count(*) + 1 FROM trials WHERE attempt = ?", attempt)
            trial = self._insert(
                "trials", attempt=attempt, number=number, fingerprint=fingerprint, started=time.time()
            )
            for name, source in files.items():
                self._insert("trial_files", trial=trial, name=name, text=self._text_id(source))

    def add_trial_evaluation(self, trial: int, scorer: str, result: Evaluation, cost: float | None) -> None:
        """Store one of a trial's evaluations, whole, since the draft may yet become the child."""
        with self.writing():
            evaluation = self._insert(
                "evaluations",
                trial=trial,
                attempt=self.one("SELECT attempt FROM trials WHERE id = ?", trial),
                purpose=Purpose.TRIAL,
                scorer=scorer,
                round=0,
                version=self.scorer_version,
                cost_usd=cost,
                kept=None if result.kept is None else self._text_id(result.kept),
                **_evaluation_columns(result),
            )
            if result.judged and scorer == "score":
                self._set_flag("judged")
            self._add_attachments(evaluation, result)

    def end_trial(self, trial: int, answer: Mapping[str, Any]) -> None:
        """Store how a trial ended, with all that its agent is told."""
        self._update(
            "trials",
            trial,
            outcome=answer["outcome"],
            score=answer["score"],
            answer=json.dumps(answer),
            finished=time.time(),
        )

    def adopt_evaluation(self, attempt: int, program: int, scorer: str, result: Evaluation) -> None:
        """Make a trial's evaluation that of the attempt's child, which has the same code.

        `result` is that evaluation, with any verdict that a stage has now given it.
        """
        sql = """SELECT e.id, kept FROM trials t JOIN current_evaluations e ON e.trial = t.id
            WHERE t.attempt = ? AND fingerprint = ? AND scorer = ?"""
        evaluation, kept = self.db.execute(sql, [attempt, self.fingerprint_of(program), scorer]).fetchone()
        purpose = purpose_of(scorer)
        changes = {"verdict": result.verdict, "error": result.error, "hint": result.hint}
        with self.writing():
            change_evaluation(
                self.db,
                evaluation,
                lambda: self._update("evaluations", evaluation, program=program, purpose=purpose, **changes),
            )
            if purpose == Purpose.SEARCH:
                self._update_score(program)
                if kept is not None:
                    self._set_flag("inherits")

    # Files beside the database

    def write_ablation(self, texts: Mapping[str, str]) -> None:
        """Write these files into `ablation/`.

        Their digests are stored first, so that no kill can make a file look as if the user had edited it.
        """
        files = {name: text.encode() for name, text in texts.items()}
        our_digests = set(self.fact("ablation digests") or ())
        our_digests |= {hashlib.sha256(content).hexdigest() for content in files.values()}
        self.set_facts(**{"ablation digests": sorted(our_digests)})

        def is_ours(name: str, content: bytes) -> bool:
            return hashlib.sha256(content).hexdigest() in our_digests

        with folders.explained(self.folder, "written"):
            keeping.write_files(self.folder / "ablation", files, is_ours, self.say)

    def write_best(self) -> None:
        """Bring the folder `best/` up to date."""
        with folders.explained(self.folder, "written"):
            self._best_folder.write(self.say)


def _split_around_code(prompt: str) -> Iterator[str]:
    """Yield a prompt in pieces, so that the content of each fenced code block is a piece of its own.

    A program in a prompt is then the very text that is stored already, and takes no more room.
    """
    position = 0
    for block in _CODE_BLOCK.finditer(prompt):
        yield prompt[position : block.start("code")]
        yield block["code"]
        position = block.end("code")
    yield prompt[position:]


def _reply_columns(reply: Reply) -> Row:
    """Return the columns of `calls` that are filled in when a call ends with this reply."""
    columns = dict(vars(reply))
    columns["reply"] = columns.pop("text")
    del columns["tool_calls"], columns["send_back"]
    columns["tool_use"] = reply.tool_use
    columns["finished"] = time.time()
    return columns


def _evaluation_columns(result: Evaluation) -> Row:
    """Return the columns of `evaluations` that hold this result, which has just come in."""
    return {
        "outcome": result.outcome,
        "verdict": result.verdict,
        "score": result.score,
        "metrics": json.dumps(result.metrics),
        "tests": json.dumps(result.tests),
        "feedback": result.feedback,
        "error": result.error,
        "hint": result.hint,
        "output": result.output,
        "printed": result.printed,
        "seconds": result.seconds,
        "node": result.node,
        "finished": time.time(),
    }
