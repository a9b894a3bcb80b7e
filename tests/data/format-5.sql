-- The campaign of format 4 in format 5, with a hint and an idea. Never edit it: later releases must open it.
BEGIN TRANSACTION;
CREATE TABLE "_sqlite_migrations" (
   "id" INTEGER PRIMARY KEY,
   "migration_set" TEXT,
   "name" TEXT,
   "applied_at" TEXT
);
INSERT INTO "_sqlite_migrations" VALUES(1,'evolve','create_tables','2026-12-26 08:08:39.494829+00:00');
INSERT INTO "_sqlite_migrations" VALUES(2,'evolve','add_totals_and_constructions','2026-12-26 10:26:29.896995+00:00');
INSERT INTO "_sqlite_migrations" VALUES(3,'evolve','add_ceilings_and_unused_verdicts','2026-12-31 07:01:55.205295+00:00');
INSERT INTO "_sqlite_migrations" VALUES(4,'evolve','add_agents','2026-12-31 08:18:53.972624+00:00');
INSERT INTO "_sqlite_migrations" VALUES(5,'evolve','add_steering','2026-12-31 12:10:12.879015+00:00');
CREATE TABLE artifacts (
    evaluation INTEGER NOT NULL REFERENCES evaluations, name TEXT NOT NULL,
    content INTEGER NOT NULL REFERENCES contents, PRIMARY KEY (evaluation, name)
);
INSERT INTO "artifacts" VALUES(1,'b',1);
INSERT INTO "artifacts" VALUES(2,'b',1);
INSERT INTO "artifacts" VALUES(3,'b',1);
INSERT INTO "artifacts" VALUES(4,'b',1);
INSERT INTO "artifacts" VALUES(5,'b',1);
INSERT INTO "artifacts" VALUES(6,'b',1);
INSERT INTO "artifacts" VALUES(7,'b',1);
INSERT INTO "artifacts" VALUES(8,'b',1);
INSERT INTO "artifacts" VALUES(10,'b',1);
INSERT INTO "artifacts" VALUES(11,'b',1);
INSERT INTO "artifacts" VALUES(12,'b',1);
INSERT INTO "artifacts" VALUES(13,'b',1);
INSERT INTO "artifacts" VALUES(14,'b',1);
INSERT INTO "artifacts" VALUES(15,'b',1);
INSERT INTO "artifacts" VALUES(16,'b',1);
INSERT INTO "artifacts" VALUES(17,'b',1);
INSERT INTO "artifacts" VALUES(18,'b',1);
INSERT INTO "artifacts" VALUES(19,'b',1);
INSERT INTO "artifacts" VALUES(20,'b',1);
INSERT INTO "artifacts" VALUES(21,'b',1);
INSERT INTO "artifacts" VALUES(22,'b',1);
INSERT INTO "artifacts" VALUES(23,'b',1);
INSERT INTO "artifacts" VALUES(24,'b',1);
CREATE TABLE attempt_totals (
    operator TEXT, model TEXT, outcome TEXT, attempts INTEGER, improved INTEGER, gain REAL, tokens INTEGER,
    PRIMARY KEY (operator, model, outcome)
) WITHOUT ROWID;
INSERT INTO "attempt_totals" VALUES('agent','scripted','scored',1,1,1.00935677685685987192e+00,0);
INSERT INTO "attempt_totals" VALUES('diff','scripted','bad_edit',1,0,0.0,0);
INSERT INTO "attempt_totals" VALUES('diff','scripted','crashed',1,0,0.0,0);
INSERT INTO "attempt_totals" VALUES('rewrite','scripted','duplicate',1,0,0.0,0);
INSERT INTO "attempt_totals" VALUES('rewrite','scripted','filtered',1,0,0.0,0);
INSERT INTO "attempt_totals" VALUES('rewrite','scripted','scored',1,1,9.98746052891949065433e-01,0);
CREATE TABLE attempts (
    id INTEGER PRIMARY KEY, launch INTEGER NOT NULL REFERENCES launches,
    island INTEGER NOT NULL, operator TEXT NOT NULL, model TEXT, program INTEGER REFERENCES programs,
    outcome TEXT,  -- NULL while it is in flight
    error TEXT, hint TEXT,  -- as much of the error as a model may see
    started REAL NOT NULL, finished REAL
, gain REAL, account TEXT, version INTEGER NOT NULL DEFAULT 1);
INSERT INTO "attempts" VALUES(1,1,0,'rewrite','scripted',2,'scored',NULL,NULL,1.79827251954004859921e+09,1.79827252010266733176e+09,9.98746052891949065433e-01,NULL,1);
INSERT INTO "attempts" VALUES(2,1,1,'diff','scripted',3,'crashed','Traceback (most recent call last):
  File "program.py", line 3, in f
    return 1 / 0
           ~~^~~
ZeroDivisionError: division by zero','Traceback (most recent call last):
  File "program.py", line 3, in f
    return 1 / 0
           ~~^~~
ZeroDivisionError: division by zero',1.79827252015880560869e+09,1.79827252018381929395e+09,NULL,NULL,1);
INSERT INTO "attempts" VALUES(3,1,0,'rewrite','scripted',4,'filtered','It scored -5.01321 at stage 1, worse than the threshold of -1.','It scored -5.01321 at stage 1, worse than the threshold of -1.',1.79827252018418407442e+09,1.79827252020953512199e+09,NULL,NULL,1);
INSERT INTO "attempts" VALUES(4,1,1,'diff','scripted',NULL,'bad_edit','it has a syntax error on line 2: ''('' was never closed','it has a syntax error on line 2: ''('' was never closed',1.79827252021040487287e+09,1.79827252021167612074e+09,NULL,NULL,1);
INSERT INTO "attempts" VALUES(5,1,0,'agent','scripted',5,'scored',NULL,NULL,1.79827252021189427379e+09,1.79827252025634384152e+09,1.00935677685685987192e+00,'Larger numbers helped.',1);
INSERT INTO "attempts" VALUES(6,1,1,'rewrite','scripted',2,'duplicate','It is the same code as program 2.',NULL,1.7982725203029196262e+09,1.79827252030841588971e+09,NULL,NULL,1);
CREATE TABLE call_totals (  -- of those that ended
    model TEXT, purpose TEXT, first INTEGER, calls INTEGER, input_tokens INTEGER, output_tokens INTEGER,
    cached_tokens INTEGER, reasoning_tokens INTEGER, unpriced INTEGER, known_usd REAL, dearest REAL,
    longest_prompt INTEGER, PRIMARY KEY (model, purpose)
) WITHOUT ROWID;
INSERT INTO "call_totals" VALUES('scripted','propose',1,6,NULL,NULL,0,0,0,0.0,0.0,0);
CREATE TABLE calls (
    id INTEGER PRIMARY KEY, attempt INTEGER REFERENCES attempts, purpose TEXT NOT NULL, model TEXT NOT NULL,
    system INTEGER NOT NULL REFERENCES texts, user INTEGER NOT NULL REFERENCES texts,
    reply TEXT, finish_reason TEXT, error TEXT,
    input_tokens INTEGER, output_tokens INTEGER, cached_tokens INTEGER, reasoning_tokens INTEGER,
    cost_usd REAL, started REAL NOT NULL, finished REAL  -- NULL if it was cut off
, user_rest TEXT, ceiling_usd REAL, unused INTEGER, tool_results TEXT, tool_use TEXT, question TEXT);
INSERT INTO "calls" VALUES(1,1,'propose','scripted',2,3,'```python
def f():
    return 1
```','stop',NULL,NULL,NULL,0,0,0.0,1.79827251957059073444e+09,1.79827251957091164592e+09,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "calls" VALUES(2,2,'propose','scripted',2,5,'```python
def f():
    return 1 / 0
```','stop',NULL,NULL,NULL,0,0,0.0,1.79827252016561913491e+09,1.79827252016583824154e+09,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "calls" VALUES(3,3,'propose','scripted',2,7,'```python
def f():
    return -5
```','stop',NULL,NULL,NULL,0,0,0.0,1.7982725201850652695e+09,1.79827252018524742123e+09,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "calls" VALUES(4,4,'propose','scripted',2,9,'```python
def f():
    return (
```','stop',NULL,NULL,NULL,0,0,0.0,1.79827252021114325519e+09,1.79827252021128892903e+09,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "calls" VALUES(5,5,'propose','scripted',2,10,'```python
def f():
    return 2
```','stop',NULL,NULL,NULL,0,0,0.0,1.79827252021242237089e+09,1.79827252021253609654e+09,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "calls" VALUES(6,6,'propose','scripted',2,12,'```python
def f():
    return 1
```','stop',NULL,NULL,NULL,0,0,0.0,1.79827252030700540544e+09,1.79827252030726385118e+09,NULL,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE campaign (key TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO "campaign" VALUES('origin','{"name": "problem", "kind": "file", "address": "/example/problem/problem.py"}');
INSERT INTO "campaign" VALUES('cwd','"/example"');
INSERT INTO "campaign" VALUES('objects','["scripted"]');
INSERT INTO "campaign" VALUES('spec','{"name": "problem", "description": "Make f large.", "seed": "# EVOLVE-BLOCK-START\ndef f():\n    return 0.0\n# EVOLVE-BLOCK-END\n", "minimize": false, "noisy": true, "timeout": 60.0, "stages": [{"name": "stage 1", "timeout": 60.0, "threshold": -1.0, "top": null, "private": false, "gpus": 0, "exclusive": false}], "holdout": true, "prompts": null, "parameters": {}, "confirm": false, "gpus": 0, "exclusive": false}');
CREATE TABLE conclusions (  -- each search that came to its end, with its winner
    round INTEGER PRIMARY KEY, program INTEGER NOT NULL REFERENCES programs
, version INTEGER NOT NULL DEFAULT 1);
INSERT INTO "conclusions" VALUES(6,5,1);
CREATE TABLE contents (  -- of artifacts. If `data` is shorter than `size`, it is compressed with zlib
    id INTEGER PRIMARY KEY, digest BLOB NOT NULL UNIQUE, size INTEGER NOT NULL, data BLOB NOT NULL
);
INSERT INTO "contents" VALUES(1,X'CAEC17F4B8159D486CA352209A0FC2D5',1,X'63');
CREATE TABLE dependencies (name TEXT PRIMARY KEY, digest TEXT);
INSERT INTO "dependencies" VALUES('problem.py','498c37d905b3b66cae1f4f0321f3fc171041d786bf96a65efd750c6f2e94d4de');
CREATE TABLE earlier_scores (  -- what programs.score held when each version was replaced
    program INTEGER NOT NULL REFERENCES programs, version INTEGER NOT NULL REFERENCES scorer_versions,
    score REAL NOT NULL, PRIMARY KEY (program, version)
) WITHOUT ROWID;
CREATE TABLE evaluation_totals (
    purpose TEXT, scorer TEXT, first INTEGER, evaluations INTEGER, seconds REAL, cost_usd REAL,
    failed INTEGER, filtered INTEGER, audited INTEGER, PRIMARY KEY (purpose, scorer)
) WITHOUT ROWID;
INSERT INTO "evaluation_totals" VALUES('confirm','score',19,4,6.29839750008613918907e-02,1.74955486113503869073e-05,0,0,0);
INSERT INTO "evaluation_totals" VALUES('holdout','holdout',23,2,1.9997274000161269214e-02,5.55479833337813e-06,0,0,0);
INSERT INTO "evaluation_totals" VALUES('race','score',15,4,4.89173129990376764908e-02,1.35881424997326890886e-05,0,0,0);
INSERT INTO "evaluation_totals" VALUES('repeat','score',3,6,8.4824550997836922761e-02,2.35623752771769239227e-05,0,0,0);
INSERT INTO "evaluation_totals" VALUES('search','score',2,3,5.13959570007500587962e-02,1.42766547224305713156e-05,0,0,0);
INSERT INTO "evaluation_totals" VALUES('stage','stage 1',1,5,6.50180509983329102396e-02,1.80605697217591389773e-05,1,1,0);
INSERT INTO "evaluation_totals" VALUES('trial','score',25,1,0.25,NULL,0,0,0);
CREATE TABLE evaluations (
    id INTEGER PRIMARY KEY, attempt INTEGER REFERENCES attempts,
    purpose TEXT NOT NULL, scorer TEXT NOT NULL,
    round INTEGER NOT NULL,  -- for a race or a confirmation, the last attempt before it
    outcome TEXT NOT NULL, verdict TEXT, score REAL, metrics TEXT NOT NULL, tests TEXT NOT NULL,
    feedback TEXT, error TEXT, hint TEXT, output TEXT NOT NULL,
    seconds REAL NOT NULL, cost_usd REAL, finished REAL NOT NULL
, kept INTEGER REFERENCES texts, node TEXT, trial INTEGER REFERENCES trials, program INTEGER REFERENCES programs, version INTEGER NOT NULL DEFAULT 1, printed TEXT);
INSERT INTO "evaluations" VALUES(1,NULL,'stage','stage 1',0,'scored','passed',-5.60202285062576851165e-03,'{"size": 1.0}','{"a": 1.0}',NULL,NULL,NULL,'',1.62462930002220673486e-02,4.51285916672835169102e-06,1.79827251950337672231e+09,NULL,NULL,NULL,1,1,NULL);
INSERT INTO "evaluations" VALUES(2,NULL,'search','score',0,'scored',NULL,-8.34919704458252261158e-03,'{"size": 1.0}','{"a": 1.0}',NULL,NULL,NULL,'',2.06378330003644805401e-02,5.73273138899013335548e-06,1.79827251950355267518e+09,NULL,NULL,NULL,1,1,NULL);
INSERT INTO "evaluations" VALUES(3,NULL,'repeat','score',0,'scored',NULL,4.20415870285924088249e-05,'{"size": 1.0}','{"a": 1.0}',NULL,NULL,NULL,'',0.0125329979991875,3.48138833310763899718e-06,1.79827251950388669965e+09,NULL,NULL,NULL,1,1,NULL);
INSERT INTO "evaluations" VALUES(4,NULL,'repeat','score',0,'scored',NULL,2.47925134427831291364e-03,'{"size": 1.0}','{"a": 1.0}',NULL,NULL,NULL,'',1.47475809999377815984e-02,4.09655027776049479809e-06,1.79827251950400161741e+09,NULL,NULL,NULL,1,1,NULL);
INSERT INTO "evaluations" VALUES(5,1,'stage','stage 1',0,'scored','passed',1.00817595888744593324e+00,'{"size": 1.0}','{"a": 1.0}',NULL,NULL,NULL,'',1.49842819992045406252e-02,4.16230055533459447495e-06,1.7982725200833995342e+09,NULL,NULL,NULL,2,1,NULL);
INSERT INTO "evaluations" VALUES(6,1,'search','score',0,'scored',NULL,0.995585170031977,'{"size": 1.0}','{"a": 1.0}',NULL,NULL,NULL,'',1.3409227000011014752e-02,3.72478527778083749136e-06,1.79827252010217380519e+09,NULL,NULL,NULL,2,1,NULL);
INSERT INTO "evaluations" VALUES(7,1,'repeat','score',0,'scored',NULL,9.9993470632277492438e-01,'{"size": 1.0}','{"a": 1.0}',NULL,NULL,NULL,'',1.32518039999922621063e-02,3.68105666666451718412e-06,1.79827252012788915639e+09,NULL,NULL,NULL,2,1,NULL);
INSERT INTO "evaluations" VALUES(8,1,'repeat','score',0,'scored',NULL,9.94890378207819114919e-01,'{"size": 1.0}','{"a": 1.0}',NULL,NULL,NULL,'',1.7985420999139023479e-02,4.99595027753861729066e-06,1.79827252015452861786e+09,NULL,NULL,NULL,2,1,NULL);
INSERT INTO "evaluations" VALUES(9,2,'stage','stage 1',0,'crashed',NULL,NULL,'{}','{}',NULL,'Traceback (most recent call last):
  File "program.py", line 3, in f
    return 1 / 0
           ~~^~~
ZeroDivisionError: division by zero','Traceback (most recent call last):
  File "program.py", line 3, in f
    return 1 / 0
           ~~^~~
ZeroDivisionError: division by zero','',9.57155899959616363048e-03,2.65876638877671217053e-06,1.79827252018349933622e+09,NULL,NULL,NULL,3,1,NULL);
INSERT INTO "evaluations" VALUES(10,3,'stage','stage 1',0,'scored','filtered',-5.01321248834637511748e+00,'{"size": 1.0}','{"a": 1.0}',NULL,'It scored -5.01321 at stage 1, worse than the threshold of -1.','It scored -5.01321 at stage 1, worse than the threshold of -1.','',1.55878069999744184315e-02,4.32994638888178328545e-06,1.798272520209294796e+09,NULL,NULL,NULL,4,1,NULL);
INSERT INTO "evaluations" VALUES(11,5,'stage','stage 1',0,'scored','passed',2.0008346860629795394e+00,'{"size": 1.0}','{"a": 1.0}',NULL,NULL,NULL,'',0.00862810999933572,2.3966972220377e-06,1.79827252023139166825e+09,NULL,NULL,NULL,5,1,NULL);
INSERT INTO "evaluations" VALUES(12,5,'search','score',0,'scored',NULL,2.00655973892382810674e+00,'{"size": 1.0}','{"a": 1.0}',NULL,NULL,NULL,'',1.7348897000374563504e-02,4.81913805565960131575e-06,1.79827252025608825677e+09,NULL,NULL,NULL,5,1,NULL);
INSERT INTO "evaluations" VALUES(13,5,'repeat','score',0,'scored',NULL,2.00703649431980846173e+00,'{"size": 1.0}','{"a": 1.0}',NULL,NULL,NULL,'',8.17027199991571251302e-03,2.26951999997658690694e-06,1.7982725202755231857e+09,NULL,NULL,NULL,5,1,NULL);
INSERT INTO "evaluations" VALUES(14,5,'repeat','score',0,'scored',NULL,2.0048843518895140825e+00,'{"size": 1.0}','{"a": 1.0}',NULL,NULL,NULL,'',1.81364749996646423824e-02,5.03790972212906747532e-06,1.79827252030090117447e+09,NULL,NULL,NULL,5,1,NULL);
INSERT INTO "evaluations" VALUES(15,NULL,'race','score',6,'scored',NULL,1.01811204526741727605e+00,'{"size": 1.0}','{"a": 1.0}',NULL,NULL,NULL,'',1.31775239997296012006e-02,3.66042333325822262339e-06,1.79827252033065891267e+09,NULL,NULL,NULL,2,1,NULL);
INSERT INTO "evaluations" VALUES(16,NULL,'race','score',6,'scored',NULL,2.02299041810000224117e+00,'{"size": 1.0}','{"a": 1.0}',NULL,NULL,NULL,'',1.64008519996059476397e-02,4.55579222211276339913e-06,1.79827252035542488103e+09,NULL,NULL,NULL,5,1,NULL);
INSERT INTO "evaluations" VALUES(17,NULL,'race','score',6,'scored',NULL,1.98664329440439790808e+00,'{"size": 1.0}','{"a": 1.0}',NULL,NULL,NULL,'',1.1211670000193407759e-02,3.11435277783150206865e-06,1.79827252037184286115e+09,NULL,NULL,NULL,5,1,NULL);
INSERT INTO "evaluations" VALUES(18,NULL,'race','score',6,'scored',NULL,1.00551876906789439125e+00,'{"size": 1.0}','{"a": 1.0}',NULL,NULL,NULL,'',0.00812726699950872,2.2575741665302e-06,1.79827252038709187514e+09,NULL,NULL,NULL,2,1,NULL);
INSERT INTO "evaluations" VALUES(19,NULL,'confirm','score',6,'scored',NULL,-2.86660339513517643458e-03,'{"size": 1.0}','{"a": 1.0}',NULL,NULL,NULL,'',1.86212640001031104475e-02,5.17257333336197526333e-06,1.79827252041386246683e+09,NULL,NULL,NULL,1,1,NULL);
INSERT INTO "evaluations" VALUES(20,NULL,'confirm','score',6,'scored',NULL,2.00706547222042175349e+00,'{"size": 1.0}','{"a": 1.0}',NULL,NULL,NULL,'',1.95991829996273736469e-02,5.4442174998964924272e-06,1.79827252044284629822e+09,NULL,NULL,NULL,5,1,NULL);
INSERT INTO "evaluations" VALUES(21,NULL,'confirm','score',6,'scored',NULL,2.00971803412058447335e+00,'{"size": 1.0}','{"a": 1.0}',NULL,NULL,NULL,'',1.41938300002948381006e-02,3.94273055563745534052e-06,1.79827252047069501873e+09,NULL,NULL,NULL,5,1,NULL);
INSERT INTO "evaluations" VALUES(22,NULL,'confirm','score',6,'scored',NULL,-1.11492004651354316424e-02,'{"size": 1.0}','{"a": 1.0}',NULL,NULL,NULL,'',1.05696980008360696956e-02,2.93602722245446387597e-06,1.7982725204872918129e+09,NULL,NULL,NULL,1,1,NULL);
INSERT INTO "evaluations" VALUES(23,NULL,'holdout','holdout',0,'scored',NULL,1.98844117904957107256e+00,'{"size": 1.0}','{"a": 1.0}',NULL,NULL,NULL,'',0.00920124999993277,2.55590277775910264083e-06,1.79827252050444579122e+09,NULL,NULL,NULL,5,1,NULL);
INSERT INTO "evaluations" VALUES(24,NULL,'holdout','holdout',0,'scored',NULL,1.09146165825877283078e-02,'{"size": 1.0}','{"a": 1.0}',NULL,NULL,NULL,'',1.07960240002284990623e-02,2.99889555561902762855e-06,1.79827252052134871481e+09,NULL,NULL,NULL,1,1,NULL);
INSERT INTO "evaluations" VALUES(25,5,'trial','score',0,'scored',NULL,1.5,'{}','{}',NULL,NULL,NULL,'',0.25,NULL,1.7987051340159497261e+09,NULL,NULL,1,NULL,1,NULL);
CREATE TABLE files (
    program INTEGER NOT NULL REFERENCES programs, name TEXT NOT NULL, text INTEGER NOT NULL REFERENCES texts,
    PRIMARY KEY (program, name)
) WITHOUT ROWID;
INSERT INTO "files" VALUES(1,'program.py',1);
INSERT INTO "files" VALUES(2,'program.py',4);
INSERT INTO "files" VALUES(3,'program.py',6);
INSERT INTO "files" VALUES(4,'program.py',8);
INSERT INTO "files" VALUES(5,'program.py',11);
CREATE TABLE idea_attempts (
    idea INTEGER NOT NULL REFERENCES ideas, attempt INTEGER NOT NULL REFERENCES attempts,
    PRIMARY KEY (idea, attempt)
) WITHOUT ROWID;
INSERT INTO "idea_attempts" VALUES(1,1);
INSERT INTO "idea_attempts" VALUES(1,5);
CREATE TABLE ideas (
    id INTEGER PRIMARY KEY, title TEXT NOT NULL, description TEXT NOT NULL, origin TEXT NOT NULL,
    call INTEGER REFERENCES calls, after INTEGER NOT NULL, version INTEGER NOT NULL,
    outcome TEXT  -- NULL until it is judged
);
INSERT INTO "ideas" VALUES(1,'Larger numbers','Return a larger number.','findings',NULL,6,1,'improved');
CREATE TABLE island_events (
    id INTEGER PRIMARY KEY, attempt INTEGER REFERENCES attempts, kind TEXT NOT NULL, island INTEGER NOT NULL,
    program INTEGER NOT NULL REFERENCES programs, origin INTEGER
);
INSERT INTO "island_events" VALUES(1,NULL,'admit',0,1,NULL);
INSERT INTO "island_events" VALUES(2,NULL,'admit',1,1,NULL);
INSERT INTO "island_events" VALUES(3,1,'admit',0,2,NULL);
INSERT INTO "island_events" VALUES(4,3,'migrate',1,2,0);
INSERT INTO "island_events" VALUES(5,5,'admit',0,5,NULL);
INSERT INTO "island_events" VALUES(6,6,'migrate',1,5,0);
CREATE TABLE launches (  -- each command that wrote to the campaign
    id INTEGER PRIMARY KEY, command TEXT NOT NULL, version TEXT NOT NULL, settings TEXT NOT NULL,
    guards TEXT NOT NULL, started REAL NOT NULL, ended REAL NOT NULL, stop_reason TEXT
);
INSERT INTO "launches" VALUES(1,'run','0.1.0','{"model": ["scripted"], "api_base": null, "price": null, "compute_price": 1.0, "temperature": null, "max_tokens": null, "request_timeout": 600, "attempts": 6, "max_cost": null, "max_time": null, "max_evaluations": null, "target": null, "patience": null, "concurrency": 1, "workers": null, "seed": 0, "operators": [], "policy": "islands", "islands": 2, "island_size": 8, "migrate_every": 3, "confirmations": 2, "audit": 0.0, "set": {}, "gpus": null, "program": null, "prompts": null, "out": "/example/run", "confine": true}','{"namespaces": true, "landlock": 11, "seccomp": true}',1.7982725184337902069e+09,1.798272520521797657e+09,'attempts');
CREATE TABLE leaders (  -- each program that became the best, of which the last still is
    id INTEGER PRIMARY KEY, program INTEGER NOT NULL REFERENCES programs,
    attempts INTEGER NOT NULL  -- how many had ended by then
, version INTEGER NOT NULL DEFAULT 1);
INSERT INTO "leaders" VALUES(1,1,0,1);
INSERT INTO "leaders" VALUES(2,2,1,1);
INSERT INTO "leaders" VALUES(3,5,5,1);
CREATE TABLE parents (
    attempt INTEGER NOT NULL REFERENCES attempts, position INTEGER NOT NULL,
    program INTEGER NOT NULL REFERENCES programs, PRIMARY KEY (attempt, position)
) WITHOUT ROWID;
INSERT INTO "parents" VALUES(1,0,1);
INSERT INTO "parents" VALUES(2,0,1);
INSERT INTO "parents" VALUES(3,0,2);
INSERT INTO "parents" VALUES(4,0,2);
INSERT INTO "parents" VALUES(5,0,2);
INSERT INTO "parents" VALUES(6,0,2);
CREATE TABLE programs (
    id INTEGER PRIMARY KEY, fingerprint TEXT NOT NULL UNIQUE,
    attempt INTEGER REFERENCES attempts,  -- the first that made it
    score REAL,  -- the mean of the search's measurements, so it can change
    measurements INTEGER NOT NULL DEFAULT 0
, version INTEGER NOT NULL DEFAULT 1, banned INTEGER NOT NULL DEFAULT 0);
INSERT INTO "programs" VALUES(1,'6c7377fbd36fbe12859b71892cf673d17517407dc89e526f4735d127c1a61b85',NULL,-1.94263470442520604086e-03,3,1,0);
INSERT INTO "programs" VALUES(2,'623bde1106c333fa06ea17a5ea64d77175342a4be4dbb58d9c8208d0040c93ed',1,9.96803418187523826432e-01,3,1,0);
INSERT INTO "programs" VALUES(3,'b7ac537b83f9f6f610c886c958192c220109c71e70ed34f594b5bf4ecc4ff78d',2,NULL,0,1,0);
INSERT INTO "programs" VALUES(4,'c687e5795a77ac4f1b8a3051976cc4f85dc5325bf0c72ab7d0a5552a4d0f8677',3,NULL,0,1,0);
INSERT INTO "programs" VALUES(5,'2fd7fc0d4cb81b3ff36153b3687c2defcbeb9f2e23271381b8dcfa799b870ca1',5,2.00616019504438369835e+00,3,1,0);
CREATE TABLE scorer_versions (  -- the last is the present one
    id INTEGER PRIMARY KEY, started REAL, after INTEGER NOT NULL,  -- the last attempt begun before it
    reason TEXT, rescored INTEGER, fallen TEXT,  -- JSON: the programs that failed or fell when scored again
    minimize INTEGER, parameters TEXT, best INTEGER REFERENCES programs  -- these are set when it is replaced
);
INSERT INTO "scorer_versions" VALUES(1,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE steering (  -- each command that a person gave
    id INTEGER PRIMARY KEY, token TEXT NOT NULL UNIQUE, kind TEXT NOT NULL, time REAL NOT NULL,
    after INTEGER NOT NULL, version INTEGER NOT NULL, text TEXT, program INTEGER REFERENCES programs,
    attempt INTEGER REFERENCES attempts, hint INTEGER REFERENCES steering, hours REAL
);
INSERT INTO "steering" VALUES(1,'01798719012864448794-a8b7a402be554e1bbc115bab4b29776b','hint',1.79871901286444616321e+09,6,1,'Try larger numbers.',NULL,NULL,NULL,0.5);
CREATE TABLE texts (id INTEGER PRIMARY KEY, digest BLOB NOT NULL UNIQUE, text TEXT NOT NULL);
INSERT INTO "texts" VALUES(1,X'38F91FFA06E88A901C13931CD99A724A','# EVOLVE-BLOCK-START
def f():
    return 0.0
# EVOLVE-BLOCK-END
');
INSERT INTO "texts" VALUES(2,X'B6868E8E3453A5BA82AE1D6C16570A28','You improve a program step by step. Each version is run and scored automatically.

# The task

Make f large.

A higher score is better. Scores are noisy, so a small difference may be chance. One evaluation may take 60 seconds. The program has no network.
Keep the names and arguments of the functions that the scorer calls.
Only the code between `# EVOLVE-BLOCK-START` and `# EVOLVE-BLOCK-END` may change. Put new imports there too.');
INSERT INTO "texts" VALUES(3,X'72C6FD10A3A4684E4DAC18DC02481C8E','# The current program

```python
# EVOLVE-BLOCK-START
def f():
    return 0.0
# EVOLVE-BLOCK-END
```

Score: -0.001942634704
size: 1

# Your change

Write a version of the current program that should get a better score. A different method is welcome. Say
briefly why, then give the whole of each function that you change or add, in one Python code block.');
INSERT INTO "texts" VALUES(4,X'F0D07317C9F5C481E73E41AFF61A8232','# EVOLVE-BLOCK-START
def f():
    return 1
# EVOLVE-BLOCK-END
');
INSERT INTO "texts" VALUES(5,X'D61E4AD5D62284C1BC523A62CAD09CEB','# The current program

```python
# EVOLVE-BLOCK-START
def f():
    return 0.0
# EVOLVE-BLOCK-END
```

Score: -0.001942634704
size: 1

# Your change

Make one well-chosen change that should give the current program a better score. Say briefly why, then give
the change as one or more blocks in this form:

<<<<<<< SEARCH
lines copied exactly from the current program
=======
the lines that replace them
>>>>>>> REPLACE

Each SEARCH text must occur exactly once in the current program.');
INSERT INTO "texts" VALUES(6,X'38BA3E0D6956D4A3ED46D43004C86196','# EVOLVE-BLOCK-START
def f():
    return 1 / 0
# EVOLVE-BLOCK-END
');
INSERT INTO "texts" VALUES(7,X'FFCBDACA2D8DFB7205E8084231E6E37F','# Other good programs, from worse to better

Score -0.001942634704:

```python
def f():
    return 0.0
```

# The current program

```python
# EVOLVE-BLOCK-START
def f():
    return 1
# EVOLVE-BLOCK-END
```

Score: 0.9968034182
size: 1

# Your change

Write a version of the current program that should get a better score. A different method is welcome. Say
briefly why, then give the whole of each function that you change or add, in one Python code block.');
INSERT INTO "texts" VALUES(8,X'3F90151780A2C8BDEB20D56F6C0AE4E1','# EVOLVE-BLOCK-START
def f():
    return -5
# EVOLVE-BLOCK-END
');
INSERT INTO "texts" VALUES(9,X'E31A9D8B9F5A718EF8070F2CC8E34D86','# Other good programs, from worse to better

Score -0.001942634704:

```python
def f():
    return 0.0
```

# The current program

```python
# EVOLVE-BLOCK-START
def f():
    return 1
# EVOLVE-BLOCK-END
```

Score: 0.9968034182
size: 1

# Recent attempts that failed

crashed:

```text
Traceback (most recent call last):
  File "program.py", line 3, in f
    return 1 / 0
           ~~^~~
ZeroDivisionError: division by zero
```


# Your change

Make one well-chosen change that should give the current program a better score. Say briefly why, then give
the change as one or more blocks in this form:

<<<<<<< SEARCH
lines copied exactly from the current program
=======
the lines that replace them
>>>>>>> REPLACE

Each SEARCH text must occur exactly once in the current program.');
INSERT INTO "texts" VALUES(10,X'6676C6238E5CFE9BC605BFB8CF8B0E1D','# Other good programs, from worse to better

Score -0.001942634704:

```python
def f():
    return 0.0
```

# The current program

```python
# EVOLVE-BLOCK-START
def f():
    return 1
# EVOLVE-BLOCK-END
```

Score: 0.9968034182
size: 1

# Recent attempts that failed

filtered:

```text
It scored -5.01321 at stage 1, worse than the threshold of -1.
```


# Your change

Make one well-chosen change that should give the current program a better score. Say briefly why, then give
the change as one or more blocks in this form:

<<<<<<< SEARCH
lines copied exactly from the current program
=======
the lines that replace them
>>>>>>> REPLACE

Each SEARCH text must occur exactly once in the current program.');
INSERT INTO "texts" VALUES(11,X'C5DA1FB8C15127B0B21A9865BC24BE53','# EVOLVE-BLOCK-START
def f():
    return 2
# EVOLVE-BLOCK-END
');
INSERT INTO "texts" VALUES(12,X'2C462CA5032CF6E521DFDC8997C7947E','# Other good programs, from worse to better

Score -0.001942634704:

```python
def f():
    return 0.0
```

# The current program

```python
# EVOLVE-BLOCK-START
def f():
    return 1
# EVOLVE-BLOCK-END
```

Score: 0.9968034182
size: 1

# Recent attempts that failed

crashed:

```text
Traceback (most recent call last):
  File "program.py", line 3, in f
    return 1 / 0
           ~~^~~
ZeroDivisionError: division by zero
```

bad_edit:

```text
it has a syntax error on line 2: ''('' was never closed
```


# Your change

Write a version of the current program that should get a better score. A different method is welcome. Say
briefly why, then give the whole of each function that you change or add, in one Python code block.');
INSERT INTO "texts" VALUES(13,X'8B6FEF911E158A89A5E44BC84A632D48','# EVOLVE-BLOCK-START
def f():
    return 1.5
# EVOLVE-BLOCK-END
');
CREATE TABLE transcripts (  -- what each agent said and did, in order
    id INTEGER PRIMARY KEY, attempt INTEGER NOT NULL REFERENCES attempts, kind TEXT NOT NULL,
    text TEXT NOT NULL, time REAL NOT NULL
);
INSERT INTO "transcripts" VALUES(1,5,'tool','try {}',1.79870513399964618685e+09);
INSERT INTO "transcripts" VALUES(2,5,'result','scored 1.5',1.7987051340437524319e+09);
CREATE TABLE trial_files (
    trial INTEGER NOT NULL REFERENCES trials, name TEXT NOT NULL, text INTEGER NOT NULL REFERENCES texts,
    PRIMARY KEY (trial, name)
) WITHOUT ROWID;
INSERT INTO "trial_files" VALUES(1,'program.py',13);
CREATE TABLE trials (  -- each draft that an agent had scored
    id INTEGER PRIMARY KEY, attempt INTEGER NOT NULL REFERENCES attempts, number INTEGER NOT NULL,
    fingerprint TEXT NOT NULL, outcome TEXT, score REAL,
    answer TEXT,  -- JSON: all that the agent was told
    started REAL NOT NULL, finished REAL, UNIQUE (attempt, number)
);
INSERT INTO "trials" VALUES(1,5,1,'d4a3a4aa6430e4daa952212e9f3f077feb3af51b63681ae68d8cf37fde4d070b','scored',1.5,'{"outcome": "scored", "score": 1.5, "metrics": {}, "error": null, "feedback": null, "output": "", "judged": false, "steps": [{"scorer": "score", "outcome": "scored", "score": 1.5, "seconds": 0.25}], "trials_left": 4}',1.79870513399579191209e+09,1.79870513402268958087e+09);
CREATE UNIQUE INDEX "idx__sqlite_migrations_migration_set_name"
    ON "_sqlite_migrations" ("migration_set", "name");
CREATE INDEX attempts_by_outcome ON attempts (outcome);
CREATE INDEX calls_by_attempt ON calls (attempt);
CREATE INDEX open_calls ON calls (attempt) WHERE finished IS NULL;
CREATE INDEX unused_verdicts ON calls (id) WHERE unused;
CREATE INDEX accounts ON attempts (id) WHERE account IS NOT NULL;
CREATE INDEX transcripts_by_attempt ON transcripts (attempt);
CREATE INDEX evaluations_by_trial ON evaluations (trial) WHERE trial IS NOT NULL;
CREATE INDEX evaluations_by_program ON evaluations (program, purpose);
CREATE INDEX task_replies ON calls (question) WHERE question IS NOT NULL;
CREATE INDEX repeats ON evaluations (program, score, version) WHERE purpose = 'repeat';
CREATE INDEX verdicts ON evaluations (scorer, verdict, score, version, program) WHERE verdict IS NOT NULL;
CREATE INDEX banned_programs ON programs (id) WHERE banned;
CREATE INDEX ideas_by_attempt ON idea_attempts (attempt);
CREATE VIEW prompts AS SELECT id AS call, (SELECT text FROM texts WHERE id = system) AS system,
    (SELECT text FROM texts WHERE id = user) || coalesce((
        SELECT group_concat((SELECT text FROM texts WHERE texts.id = value), '') FROM json_each(user_rest)
    ), '') AS user FROM calls;
CREATE TRIGGER count_attempt AFTER UPDATE OF outcome ON attempts WHEN OLD.outcome IS NULL BEGIN 
INSERT INTO attempt_totals SELECT NEW.operator, coalesce(NEW.model, ''), NEW.outcome, 1,
    coalesce(NEW.gain > 0, 0), max(coalesce(NEW.gain, 0), 0),
    (SELECT total(input_tokens + output_tokens) FROM calls WHERE attempt = NEW.id AND purpose = 'propose')
     WHERE NEW.outcome IS NOT NULL
ON CONFLICT DO UPDATE SET attempts = attempts + 1, improved = improved + excluded.improved,
    gain = gain + excluded.gain, tokens = tokens + excluded.tokens
; END;
CREATE TRIGGER count_call AFTER UPDATE OF finished ON calls WHEN OLD.finished IS NULL BEGIN 
INSERT INTO call_totals SELECT NEW.model, NEW.purpose, NEW.id, 1, NEW.input_tokens,
    NEW.output_tokens, NEW.cached_tokens, NEW.reasoning_tokens, NEW.cost_usd IS NULL,
    coalesce(NEW.cost_usd, 0), coalesce(NEW.cost_usd, 0), coalesce(NEW.input_tokens, 0)
     WHERE NEW.finished IS NOT NULL
ON CONFLICT DO UPDATE SET calls = calls + 1, input_tokens = input_tokens + excluded.input_tokens,
    output_tokens = output_tokens + excluded.output_tokens,
    cached_tokens = cached_tokens + excluded.cached_tokens,
    reasoning_tokens = reasoning_tokens + excluded.reasoning_tokens, unpriced = unpriced + excluded.unpriced,
    known_usd = known_usd + excluded.known_usd, dearest = max(dearest, excluded.dearest),
    longest_prompt = max(longest_prompt, excluded.longest_prompt)
; END;
CREATE TRIGGER count_evaluation AFTER INSERT ON evaluations BEGIN 
INSERT INTO evaluation_totals SELECT NEW.purpose, NEW.scorer, NEW.id, 1, NEW.seconds, NEW.cost_usd,
    NEW.outcome != 'scored', NEW.verdict IS 'filtered', NEW.verdict IS 'audited'  WHERE true
ON CONFLICT DO UPDATE SET evaluations = evaluations + 1, seconds = seconds + excluded.seconds,
    cost_usd = cost_usd + excluded.cost_usd, failed = failed + excluded.failed,
    filtered = filtered + excluded.filtered, audited = audited + excluded.audited
; END;
CREATE VIEW current_evaluations AS SELECT * FROM evaluations
    WHERE version = (SELECT max(id) FROM scorer_versions);
CREATE VIEW current_attempts AS SELECT * FROM attempts  -- those from which the search may learn
    WHERE version = (SELECT max(id) FROM scorer_versions)
    AND NOT EXISTS (SELECT 1 FROM programs WHERE programs.id = attempts.program AND banned);
COMMIT;
PRAGMA user_version = 5;
