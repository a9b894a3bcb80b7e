"""The format of `campaign.db`: its tables, and the migrations that bring an old campaign up to date.

Every database, a new one too, is built by applying the migrations at the end of this file in order.
A released migration is never edited, not even in the comments of its SQL, since stored campaigns hold it.

To store a new column:

1. Add a function at the end of this file, marked `@migrations()`. It runs `ALTER TABLE ... ADD ...`, fills
   in the rows of old campaigns if NULL would be wrong for them, and sets `PRAGMA user_version` to the next
   number. `add_ceilings_and_unused_verdicts` is an example.
2. Raise `FORMAT` to that number.
3. Write the column in `writer.py`, and read it in `reader.py` or another module of this folder.
4. Add a dump of a small campaign in the new format as `tests/data/format-N.sql`, and leave the older dumps as
   they are. `tests/test_store.py` opens one of each format.
5. Describe the column in `docs/database.md`.
"""

from collections.abc import Callable

from sqlite_utils import Database, Migrations

from evolve.store.artifacts import add_artifact

FORMAT = 5
migrations = Migrations("evolve")

# Scores are in the problem's own units and direction, times are Unix seconds, and NULL is unknown.
_TABLES = """
CREATE TABLE campaign (key TEXT PRIMARY KEY, value TEXT NOT NULL);  -- values are JSON
CREATE TABLE dependencies (name TEXT PRIMARY KEY, digest TEXT);  -- the files that scores depend on
CREATE TABLE launches (  -- each command that wrote to the campaign
    id INTEGER PRIMARY KEY, command TEXT NOT NULL, version TEXT NOT NULL, settings TEXT NOT NULL,
    guards TEXT NOT NULL, started REAL NOT NULL, ended REAL NOT NULL, stop_reason TEXT
);
CREATE TABLE texts (id INTEGER PRIMARY KEY, digest BLOB NOT NULL UNIQUE, text TEXT NOT NULL);
CREATE TABLE programs (
    id INTEGER PRIMARY KEY, fingerprint TEXT NOT NULL UNIQUE,
    attempt INTEGER REFERENCES attempts,  -- the first that made it
    score REAL,  -- the mean of the search's measurements, so it can change
    measurements INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE files (
    program INTEGER NOT NULL REFERENCES programs, name TEXT NOT NULL, text INTEGER NOT NULL REFERENCES texts,
    PRIMARY KEY (program, name)
) WITHOUT ROWID;
CREATE TABLE attempts (
    id INTEGER PRIMARY KEY, launch INTEGER NOT NULL REFERENCES launches,
    island INTEGER NOT NULL, operator TEXT NOT NULL, model TEXT, program INTEGER REFERENCES programs,
    outcome TEXT,  -- NULL while it is in flight
    error TEXT, hint TEXT,  -- as much of the error as a model may see
    started REAL NOT NULL, finished REAL
);
CREATE INDEX attempts_by_outcome ON attempts (outcome);
CREATE TABLE parents (
    attempt INTEGER NOT NULL REFERENCES attempts, position INTEGER NOT NULL,
    program INTEGER NOT NULL REFERENCES programs, PRIMARY KEY (attempt, position)
) WITHOUT ROWID;
CREATE TABLE calls (
    id INTEGER PRIMARY KEY, attempt INTEGER REFERENCES attempts, purpose TEXT NOT NULL, model TEXT NOT NULL,
    system INTEGER NOT NULL REFERENCES texts, user INTEGER NOT NULL REFERENCES texts,
    reply TEXT, finish_reason TEXT, error TEXT,
    input_tokens INTEGER, output_tokens INTEGER, cached_tokens INTEGER, reasoning_tokens INTEGER,
    cost_usd REAL, started REAL NOT NULL, finished REAL  -- NULL if it was cut off
);
CREATE INDEX calls_by_attempt ON calls (attempt);
CREATE TABLE evaluations (
    id INTEGER PRIMARY KEY, program INTEGER NOT NULL REFERENCES programs, attempt INTEGER REFERENCES attempts,
    purpose TEXT NOT NULL, scorer TEXT NOT NULL,
    round INTEGER NOT NULL,  -- for a race or a confirmation, the last attempt before it
    outcome TEXT NOT NULL, verdict TEXT, score REAL, metrics TEXT NOT NULL, tests TEXT NOT NULL,
    feedback TEXT, error TEXT, hint TEXT, output TEXT NOT NULL,
    seconds REAL NOT NULL, cost_usd REAL, finished REAL NOT NULL
);
CREATE INDEX evaluations_by_program ON evaluations (program, purpose);
CREATE TABLE artifacts (
    evaluation INTEGER NOT NULL REFERENCES evaluations, name TEXT NOT NULL, data BLOB NOT NULL,
    PRIMARY KEY (evaluation, name)
);
CREATE TABLE island_events (
    id INTEGER PRIMARY KEY, attempt INTEGER REFERENCES attempts, kind TEXT NOT NULL, island INTEGER NOT NULL,
    program INTEGER NOT NULL REFERENCES programs, origin INTEGER
);
CREATE TABLE leaders (  -- each program that became the best, of which the last still is
    id INTEGER PRIMARY KEY, program INTEGER NOT NULL REFERENCES programs,
    attempts INTEGER NOT NULL  -- how many had ended by then
);
CREATE TABLE conclusions (  -- each search that came to its end, with its winner
    round INTEGER PRIMARY KEY, program INTEGER NOT NULL REFERENCES programs
)
"""


# Triggers keep tables of totals, so that `show` and a resume take the same time at any size of campaign.
# Each statement below adds rows to one such table. In a trigger, `{row}` is NEW and `{source}` is empty.
# In `recount` they name the whole table.
_ADD_ATTEMPT = """
INSERT INTO attempt_totals SELECT {row}.operator, coalesce({row}.model, ''), {row}.outcome, 1,
    coalesce({row}.gain > 0, 0), max(coalesce({row}.gain, 0), 0),
    (SELECT total(input_tokens + output_tokens) FROM calls WHERE attempt = {row}.id AND purpose = 'propose')
    {source} WHERE {row}.outcome IS NOT NULL
ON CONFLICT DO UPDATE SET attempts = attempts + 1, improved = improved + excluded.improved,
    gain = gain + excluded.gain, tokens = tokens + excluded.tokens
"""
_ADD_CALL = """
INSERT INTO call_totals SELECT {row}.model, {row}.purpose, {row}.id, 1, {row}.input_tokens,
    {row}.output_tokens, {row}.cached_tokens, {row}.reasoning_tokens, {row}.cost_usd IS NULL,
    coalesce({row}.cost_usd, 0), coalesce({row}.cost_usd, 0), coalesce({row}.input_tokens, 0)
    {source} WHERE {row}.finished IS NOT NULL
ON CONFLICT DO UPDATE SET calls = calls + 1, input_tokens = input_tokens + excluded.input_tokens,
    output_tokens = output_tokens + excluded.output_tokens,
    cached_tokens = cached_tokens + excluded.cached_tokens,
    reasoning_tokens = reasoning_tokens + excluded.reasoning_tokens, unpriced = unpriced + excluded.unpriced,
    known_usd = known_usd + excluded.known_usd, dearest = max(dearest, excluded.dearest),
    longest_prompt = max(longest_prompt, excluded.longest_prompt)
"""
_ADD_EVALUATION = """
INSERT INTO evaluation_totals SELECT {row}.purpose, {row}.scorer, {row}.id, 1, {row}.seconds, {row}.cost_usd,
    {row}.outcome != 'scored', {row}.verdict IS 'filtered', {row}.verdict IS 'audited' {source} WHERE true
ON CONFLICT DO UPDATE SET evaluations = evaluations + 1, seconds = seconds + excluded.seconds,
    cost_usd = cost_usd + excluded.cost_usd, failed = failed + excluded.failed,
    filtered = filtered + excluded.filtered, audited = audited + excluded.audited
"""
# For each kind of row, this gives the event that fires its trigger and the statement that the trigger runs.
_TOTALS = {
    "attempt": ("UPDATE OF outcome ON attempts WHEN OLD.outcome IS NULL", _ADD_ATTEMPT),
    "call": ("UPDATE OF finished ON calls WHEN OLD.finished IS NULL", _ADD_CALL),
    "evaluation": ("INSERT ON evaluations", _ADD_EVALUATION),
}
_FORMAT_2 = """
ALTER TABLE attempts ADD gain REAL;  -- the child over its parent when it was scored, positive if better
ALTER TABLE evaluations ADD kept INTEGER REFERENCES texts;
ALTER TABLE evaluations ADD node TEXT;
ALTER TABLE calls ADD user_rest TEXT;  -- JSON: the texts that follow `user`, so that each program is one
CREATE VIEW prompts AS SELECT id AS call, (SELECT text FROM texts WHERE id = system) AS system,
    (SELECT text FROM texts WHERE id = user) || coalesce((
        SELECT group_concat((SELECT text FROM texts WHERE texts.id = value), '') FROM json_each(user_rest)
    ), '') AS user FROM calls;
CREATE INDEX repeats ON evaluations (program, score) WHERE purpose = 'repeat';
CREATE INDEX verdicts ON evaluations (scorer, verdict, score) WHERE verdict IS NOT NULL;
CREATE INDEX open_calls ON calls (attempt) WHERE finished IS NULL;
CREATE TABLE attempt_totals (
    operator TEXT, model TEXT, outcome TEXT, attempts INTEGER, improved INTEGER, gain REAL, tokens INTEGER,
    PRIMARY KEY (operator, model, outcome)
) WITHOUT ROWID;
CREATE TABLE call_totals (  -- of those that ended
    model TEXT, purpose TEXT, first INTEGER, calls INTEGER, input_tokens INTEGER, output_tokens INTEGER,
    cached_tokens INTEGER, reasoning_tokens INTEGER, unpriced INTEGER, known_usd REAL, dearest REAL,
    longest_prompt INTEGER, PRIMARY KEY (model, purpose)
) WITHOUT ROWID;
CREATE TABLE evaluation_totals (
    purpose TEXT, scorer TEXT, first INTEGER, evaluations INTEGER, seconds REAL, cost_usd REAL,
    failed INTEGER, filtered INTEGER, audited INTEGER, PRIMARY KEY (purpose, scorer)
) WITHOUT ROWID;
UPDATE attempts SET gain = (
    SELECT iif(json_extract(spec.value, '$.minimize'), -1, 1) * (child.score - parent.score)
    FROM campaign spec, programs child, parents JOIN programs parent ON parent.id = parents.program
    WHERE spec.key = 'spec' AND child.id = attempts.program AND parents.attempt = attempts.id AND position = 0
) WHERE outcome = 'scored'
"""
_FORMAT_3 = """
ALTER TABLE calls ADD ceiling_usd REAL;  -- the most that it could cost, which counts if no bill comes
ALTER TABLE calls ADD unused INTEGER;  -- 1 for a judge's verdict that no stored evaluation rests on yet
CREATE INDEX unused_verdicts ON calls (id) WHERE unused;
UPDATE calls SET unused = 1 WHERE purpose = 'judge' AND id IN (
    SELECT c.id FROM attempts a JOIN calls c ON c.attempt = a.id WHERE a.outcome IS NULL
    AND c.finished > (SELECT coalesce(max(finished), 0) FROM evaluations WHERE program = a.program)
)
"""
_FORMAT_4 = """
ALTER TABLE attempts ADD account TEXT;  -- what its agent said that it had tried and learned
CREATE INDEX accounts ON attempts (id) WHERE account IS NOT NULL;
ALTER TABLE calls ADD tool_results TEXT;  -- JSON: all that this prompt adds to an agent's last reply
ALTER TABLE calls ADD tool_use TEXT;  -- JSON: the reply's tool calls, and what must be sent back with them
CREATE TABLE transcripts (  -- what each agent said and did, in order
    id INTEGER PRIMARY KEY, attempt INTEGER NOT NULL REFERENCES attempts, kind TEXT NOT NULL,
    text TEXT NOT NULL, time REAL NOT NULL
);
CREATE INDEX transcripts_by_attempt ON transcripts (attempt);
CREATE TABLE trials (  -- each draft that an agent had scored
    id INTEGER PRIMARY KEY, attempt INTEGER NOT NULL REFERENCES attempts, number INTEGER NOT NULL,
    fingerprint TEXT NOT NULL, outcome TEXT, score REAL,
    answer TEXT,  -- JSON: all that the agent was told
    started REAL NOT NULL, finished REAL, UNIQUE (attempt, number)
);
CREATE TABLE trial_files (
    trial INTEGER NOT NULL REFERENCES trials, name TEXT NOT NULL, text INTEGER NOT NULL REFERENCES texts,
    PRIMARY KEY (trial, name)
) WITHOUT ROWID;
ALTER TABLE evaluations ADD trial INTEGER REFERENCES trials;
CREATE INDEX evaluations_by_trial ON evaluations (trial) WHERE trial IS NOT NULL;
-- A draft is no program of the campaign, so the column `program` is made again without its NOT NULL.
ALTER TABLE evaluations ADD optional_program INTEGER REFERENCES programs;
UPDATE evaluations SET optional_program = program;
DROP INDEX evaluations_by_program;
DROP INDEX repeats;
ALTER TABLE evaluations DROP program;
ALTER TABLE evaluations RENAME optional_program TO program;
CREATE INDEX evaluations_by_program ON evaluations (program, purpose);
CREATE INDEX repeats ON evaluations (program, score) WHERE purpose = 'repeat'
"""
_FORMAT_5 = """
ALTER TABLE calls ADD question TEXT;  -- for the task model, the digest under which the reply is looked up
CREATE INDEX task_replies ON calls (question) WHERE question IS NOT NULL;
CREATE TABLE scorer_versions (  -- the last is the present one
    id INTEGER PRIMARY KEY, started REAL, after INTEGER NOT NULL,  -- the last attempt begun before it
    reason TEXT, rescored INTEGER, fallen TEXT,  -- JSON: the programs that failed or fell when scored again
    minimize INTEGER, parameters TEXT, best INTEGER REFERENCES programs  -- these are set when it is replaced
);
INSERT INTO scorer_versions (id, after) VALUES (1, 0);
CREATE TABLE earlier_scores (  -- what programs.score held when each version was replaced
    program INTEGER NOT NULL REFERENCES programs, version INTEGER NOT NULL REFERENCES scorer_versions,
    score REAL NOT NULL, PRIMARY KEY (program, version)
) WITHOUT ROWID;
ALTER TABLE evaluations ADD version INTEGER NOT NULL DEFAULT 1;
ALTER TABLE attempts ADD version INTEGER NOT NULL DEFAULT 1;
ALTER TABLE programs ADD version INTEGER NOT NULL DEFAULT 1;  -- the last under which it took part
ALTER TABLE leaders ADD version INTEGER NOT NULL DEFAULT 1;
ALTER TABLE conclusions ADD version INTEGER NOT NULL DEFAULT 1;
DROP INDEX repeats;
DROP INDEX verdicts;
CREATE INDEX repeats ON evaluations (program, score, version) WHERE purpose = 'repeat';
CREATE INDEX verdicts ON evaluations (scorer, verdict, score, version, program) WHERE verdict IS NOT NULL;
CREATE TABLE steering (  -- each command that a person gave
    id INTEGER PRIMARY KEY, token TEXT NOT NULL UNIQUE, kind TEXT NOT NULL, time REAL NOT NULL,
    after INTEGER NOT NULL, version INTEGER NOT NULL, text TEXT, program INTEGER REFERENCES programs,
    attempt INTEGER REFERENCES attempts, hint INTEGER REFERENCES steering, hours REAL
);
ALTER TABLE programs ADD banned INTEGER NOT NULL DEFAULT 0;  -- 1 if a ban names it or one of its ancestors
CREATE INDEX banned_programs ON programs (id) WHERE banned;
ALTER TABLE evaluations ADD printed TEXT;  -- as much of what the program printed as a model may see
CREATE TABLE ideas (
    id INTEGER PRIMARY KEY, title TEXT NOT NULL, description TEXT NOT NULL, origin TEXT NOT NULL,
    call INTEGER REFERENCES calls, after INTEGER NOT NULL, version INTEGER NOT NULL,
    outcome TEXT  -- NULL until it is judged
);
CREATE TABLE idea_attempts (
    idea INTEGER NOT NULL REFERENCES ideas, attempt INTEGER NOT NULL REFERENCES attempts,
    PRIMARY KEY (idea, attempt)
) WITHOUT ROWID;
CREATE INDEX ideas_by_attempt ON idea_attempts (attempt);
CREATE TABLE contents (  -- of artifacts. If `data` is shorter than `size`, it is compressed with zlib
    id INTEGER PRIMARY KEY, digest BLOB NOT NULL UNIQUE, size INTEGER NOT NULL, data BLOB NOT NULL
);
ALTER TABLE artifacts RENAME TO whole_artifacts;  -- the migration moves its rows, and drops it
CREATE TABLE artifacts (
    evaluation INTEGER NOT NULL REFERENCES evaluations, name TEXT NOT NULL,
    content INTEGER NOT NULL REFERENCES contents, PRIMARY KEY (evaluation, name)
);
CREATE VIEW current_evaluations AS SELECT * FROM evaluations
    WHERE version = (SELECT max(id) FROM scorer_versions);
CREATE VIEW current_attempts AS SELECT * FROM attempts  -- those from which the search may learn
    WHERE version = (SELECT max(id) FROM scorer_versions)
    AND NOT EXISTS (SELECT 1 FROM programs WHERE programs.id = attempts.program AND banned);
"""


def recount(db: Database, *kinds: str) -> None:
    """Work out the totals again from the rows. A kind is "attempt", "call" or "evaluation"."""
    for kind in kinds:
        db.execute(f"DELETE FROM {kind}_totals")
        _, add = _TOTALS[kind]
        db.execute(add.format(row="each_row", source=f"FROM {kind}s each_row"))


def change_evaluation(db: Database, evaluation: int, change: Callable[[], None]) -> None:
    """Let `change` alter an evaluation that has no verdict yet, and keep the totals right."""
    row = "(SELECT * FROM evaluations WHERE id = ?) each_row"
    subtract = f"""UPDATE evaluation_totals AS t SET evaluations = evaluations - 1,
            seconds = t.seconds - each_row.seconds, cost_usd = t.cost_usd - each_row.cost_usd,
            failed = failed - (outcome != 'scored')
        FROM {row} WHERE t.purpose = each_row.purpose AND t.scorer = each_row.scorer"""
    db.execute(subtract, [evaluation])
    db.execute("DELETE FROM evaluation_totals WHERE evaluations = 0")
    change()
    db.execute(_ADD_EVALUATION.format(row="each_row", source=f"FROM {row}"), [evaluation])


@migrations()
def create_tables(db: Database) -> None:
    """Make the tables of format 1."""
    for statement in _TABLES.split(";"):  # `executescript` would commit half-way through the migration.
        db.execute(statement)
    db.execute("PRAGMA user_version = 1")


@migrations()
def add_totals_and_constructions(db: Database) -> None:
    """Make format 2, which adds the totals, inherited constructions, and prompts stored in pieces."""
    for statement in _FORMAT_2.split(";"):
        db.execute(statement)
    for kind, (event, add) in _TOTALS.items():
        db.execute(f"CREATE TRIGGER count_{kind} AFTER {event} BEGIN {add.format(row='NEW', source='')}; END")
    recount(db, *_TOTALS)
    db.execute("PRAGMA user_version = 2")


@migrations()
def add_ceilings_and_unused_verdicts(db: Database) -> None:
    """Make format 3, which adds each call's highest possible cost and marks the verdicts not yet used."""
    for statement in _FORMAT_3.split(";"):
        db.execute(statement)
    db.execute("PRAGMA user_version = 3")


@migrations()
def add_agents(db: Database) -> None:
    """Make format 4, which adds the trials, transcripts and accounts of agents."""
    for statement in _FORMAT_4.split(";"):
        db.execute(statement)
    db.execute("PRAGMA user_version = 4")


@migrations()
def add_steering(db: Database) -> None:
    """Make format 5, which adds steering, the versions of the scorer, and ideas."""
    for statement in _FORMAT_5.split(";"):
        db.execute(statement)
    for evaluation, name, data in db.execute("SELECT * FROM whole_artifacts ORDER BY rowid"):
        add_artifact(db, evaluation, name, data)
    db.execute("DROP TABLE whole_artifacts")
    db.execute("PRAGMA user_version = 5")
