"""What a report holds, and what the server gives. tests/test_report_pages.py opens them in a browser."""

import json
import socket
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, Request, build_opener

import pytest
from hypothesis import given
from hypothesis import strategies as st
from stored import TOKEN, plant, served, steered, stored, unpacked

import evolve
from evolve.analysis.curves import Curves
from evolve.core.records import Evaluation
from evolve.problems.mlp.problem import smoothed
from evolve.report import attrition, contrast, figures, packing, rendering, tree
from evolve.report.scrubbing import Scrubber
from evolve.store.history import Node


def fetch(address, path="", body=None, headers=None, **query):
    query = urlencode({"token": TOKEN} | query)
    request = Request(f"{address.partition('?')[0]}{path}?{query}", body, headers or {})
    try:
        with build_opener(ProxyHandler({})).open(request) as response:
            return response.status, response.read().decode(), response.headers
    except HTTPError as error:
        return error.code, "", error.headers


def item(address, **query):
    return json.loads(fetch(address, "item", **query)[1])


def send(address, command, **query):
    return json.loads(fetch(address, "command", json.dumps(command).encode(), **query)[1])


def test_a_report_names_no_folder_key_or_endpoint_and_changes_nothing(tmp_path, monkeypatch):
    run = tmp_path / "secret client" / "run"
    settings, parameters = {"api_base": "http://inner.invalid"}, {"data": f"{run.parent}/rows.csv"}
    with stored(run, settings=settings, parameters=parameters) as writer:
        error = 'File "/home/someone/work/problem.py", line 3 with sk-0123456789abcdef'
        writer.add("x = 1\n", error=error, prompt=error, node="inner-node")
    monkeypatch.setenv("LATER_API_KEY", "sk-0123456789abcdef")
    before = (run / "campaign.db").read_bytes()
    report = evolve.report.write(run, tmp_path / "new/report.html")
    everything = json.dumps(unpacked(report), ensure_ascii=False) + report.read_text()
    assert "data=…/rows.csv" in everything and "…/problem.py" in everything
    for private in ("secret client", "someone", "inner.invalid", "inner-node", "sk-0123", tmp_path.name):
        assert private not in everything
    assert (run / "campaign.db").read_bytes() == before


@pytest.mark.parametrize("text", ["a/tmp/b", "(a + b)/var/2", "https://example.org/data/x", "x / data / 2"])
def test_what_is_no_path_is_left_alone(text):
    assert Scrubber()(text) == text


def test_a_report_that_is_full_keeps_the_winners_path_and_says_so(tmp_path, monkeypatch):
    with stored(tmp_path / "run") as writer:
        early = writer.add("x = 0.5\n", 0.5)
        for n in range(20):
            writer.add(f"x = {n}\n", 1 + n / 100)
        best = writer.add("x = 9\n", 9.0, [early])
    monkeypatch.setattr(packing, "MOST_ATTEMPTS", 5)
    monkeypatch.setattr(packing, "MOST_DRAWN", 10)
    monkeypatch.setattr(packing, "FEWEST_MARKS", 10)
    held = unpacked(evolve.report.write(tmp_path / "run", tmp_path / "report.html"))["run"]
    assert held.keys() >= {"p1", f"p{early}", f"p{best}", "a1", "a22"} and "a2" not in held
    for words in (
        "of 5 of the 22 attempts",
        "tree has 10 of the 23 programs",
        "dots show 5 of the 23 scores",
    ):
        assert words in held["page"]["html"]


def test_a_report_says_what_qualifies_its_result(tmp_path):
    spec = {"best_known": 1.5, "objectives": {"size": -1}, "settings": {"judge": "referee"}}
    with stored(tmp_path / "run", **spec) as writer:
        writer.add("x = 1\n", 2.0, judged=True, kept="a construction", metrics={"size": 7})
    view = unpacked(evolve.report.write(tmp_path / "run", tmp_path / "report.html"))["run"]["page"]
    said = ["banner doubtful", "the opinion of referee", "Best, judged", "No record is claimed"]
    said += ["The result is the construction", "The Pareto front", "size (min)"]
    assert [words for words in said if words not in view["html"]] == []
    assert view["data"]["label"] == "judged score"


def test_bad_requests_for_a_report_lose_nothing(tmp_path):
    run = plant(tmp_path / "run")
    for runs, out, words in [
        (tmp_path, "r.html", "not a campaign"),
        ([], "r.html", "at least one"),
        (run, tmp_path, "is a folder"),
        (run, run / "campaign.db", "not named like an HTML file"),
        (run, run / "campaign.db/r.html", "cannot be written"),
        (run, "x" * 300, "name too long"),
    ]:
        with pytest.raises(evolve.Fault, match=words):
            evolve.report.write(runs, tmp_path / out)
    (tmp_path / "bench.json").write_text('{"contenders": []}')
    with pytest.raises(evolve.Fault, match="not a bench's result"):
        evolve.report.write(tmp_path, tmp_path / "r.html")
    assert evolve.load(run).best.score == 3


def test_plotly_sets_up_no_other_kind_of_chart():
    assert rendering.shell().count(".register([])") == 1


def test_a_missing_extra_is_one_sentence(monkeypatch):
    monkeypatch.setattr(evolve.report, "find_spec", lambda name: name != "plotly")
    with pytest.raises(evolve.Fault, match=r"need plotly.*\[report\]"):
        evolve.report.write("anything")


def test_repeats_share_a_band_and_runs_of_one_name_are_told_apart(tmp_path):
    for name, seed, score, islands in [("a", 1, 2.0, 2), ("b", 2, 4.0, 2), ("c", 1, 9.0, 3)]:
        with stored(tmp_path / name / "run", settings={"seed": seed, "islands": islands}) as writer:
            writer.add("x = 1\n", score)
    pages = unpacked(evolve.report.write(sorted(tmp_path.glob("*/run")), tmp_path / "report.html"))
    assert list(pages) == ["", "a/run", "b/run", "c/run"]
    both, alone = (line["curves"]["attempts"][-1] for line in pages[""]["page"]["data"]["charts"][0]["lines"])
    assert both["low"] < 2 and both["mean"] == 3 and alone == {"x": 1, "mean": 9}


def test_the_curve_leaves_out_the_pause_before_a_resume(tmp_path):
    with stored(tmp_path / "run", minimize=True) as writer:
        for score in (0.5, 0.7, 0.2):
            writer.add(f"x = {score}\n", score)
        db = writer.store.db
        writer.store.begin_launch("resume", {}, {}, 0)
        db.execute("UPDATE evaluations SET finished = iif(id < 4, 100 + id, 5003)")
    with stored(tmp_path / "run") as writer:
        writer.store.note_progress = lambda reason: None
        writer.store.db.execute(
            "UPDATE launches SET started = iif(id = 1, 100, 5000), ended = iif(id = 1, 110, 5004)"
        )
    with evolve.load(tmp_path / "run").reading() as reader:
        curves = Curves.of(reader)
    assert [(point.score, point.seconds) for point in curves.records("seconds")] == [
        (1, 1),
        (0.5, 2),
        (0.2, 13),
    ]
    assert curves.ends == {"attempts": 3, "seconds": 14, "dollars": pytest.approx(0.012)}


def test_like_errors_have_one_cause(tmp_path):
    crash = 'Traceback:\n  File "p.py", line 3\n    f()\nValueError: shapes {}\nmore'
    errors = [crash.format(shapes) for shapes in ("(3,4) (5,)", "(7,) (1, 2)", "(1,) (2,)", "(3,4) (5,)")]
    errors += [f"It scored {score} at stage 2." for score in (-1.5e-07, 3, 4)] + ["x1 = 2\ny", "x1 = 2\nz"]
    with stored(tmp_path / "run") as writer:
        for error in (*errors, *"abcdefghijk"):
            writer.add(None, error=error)
        rows = attrition.failures(writer.store)
    assert [(row["cause"], row["count"], row["examples"]) for row in rows[:3]] == [
        ("ValueError: shapes (N) (N)", 4, [1, 2, 3]),
        ("It scored N at stage 2.", 3, [5, 6, 7]),
        ("x1 = 2", 2, [8, 9]),
    ]
    assert (len(rows), rows[-1]["cause"], rows[-1]["attempts"]) == (13, "Rarer causes", [19, 20])


@given(st.lists(st.integers(0, 30), min_size=1, max_size=30), st.integers(1, 30))
def test_a_pruned_tree_has_whole_branches_that_never_cross(draws, most):
    nodes = {n: Node(n, float(d), *[None] * 5, d % n or None, None) for n, d in enumerate(draws, 1)}
    kept = tree.pruned(nodes, list(tree.ranked(nodes, [len(nodes)], 1)), most)
    rows = tree.rows(kept)
    assert len(nodes) in rows and sorted(rows.values()) == list(range(len(kept)))
    assert len(kept) >= min(most, len(nodes))
    for child in (node for node in kept if node.parent):  # its branch passes only its parent's descendants
        passed = {other for other, row in rows.items() if rows[child.parent] < row <= rows[child.id]}
        assert child.id in passed and {nodes[other].parent for other in passed} <= passed | {child.parent}


def test_the_server_gives_only_what_its_campaigns_hold(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outside = plant(tmp_path / "outside")
    with served() as address:
        assert "no campaign in runs/" in item(address, key="page")["html"]
        plant(Path("runs/first").absolute())
        Path("runs/damaged").mkdir()
        Path("runs/damaged/campaign.db").write_text("not a database" * 100)
        listing = item(address, key="page")
        assert "#page=first" in listing["html"] and "cannot be read" in listing["html"]
        assert item(address, key="page", since=listing["stamp"]) is None
        assert "cannot be read" in item(address, page="damaged", key="page")["fault"]
        assert item(address, page="first", key="p4")["score"] == 3
        found = item(address, page="first", key="search", words="FIRST =")
        assert [node["id"] for node in found["found"]] == [4, 2]
        assert item(address, page="first", key="search", words="%")["count"] == 0
        for page, key in [
            ("../outside", "p1"),
            (outside, "page"),
            ("first", "p99"),
            ("first", "t" + "9" * 30),
        ]:
            assert item(address, page=page, key=key) is None
        assert fetch(address, "runs/first/campaign.db")[0] == 404
        assert fetch(address, "item", b"{}")[0] == 405
        assert "default-src 'none'; script-src 'sha256-" in fetch(address)[2]["Content-Security-Policy"]


def test_the_server_refuses_a_wrong_token_another_origin_and_another_host(tmp_path):
    run = plant(tmp_path / "run")
    hint = json.dumps({"kind": "hint", "text": "Try harder."}).encode()
    with served(run) as address:
        own_origin = address.partition("/?")[0]
        for path, body in [("", None), ("item", None), ("command", hint)]:
            for token in ("", TOKEN[:-1], TOKEN + "é"):
                assert fetch(address, path, body, token=token)[0] == 403
            for origin in ("http://elsewhere.invalid", "http://127.0.0.1", "null"):
                assert fetch(address, path, body, {"Origin": origin})[0] == 403
            assert fetch(address, path, body, {"Host": "rebound.invalid"})[0] == 400
        assert fetch(address, "command")[0] == 405
        assert evolve.hints(run) == []
        assert fetch(address, "command", hint, {"Origin": own_origin})[0] == 200
    assert [hint["text"] for hint in evolve.hints(run)] == ["Try harder."]


def test_a_bad_command_gets_one_sentence_and_changes_nothing(tmp_path, monkeypatch):
    run = plant(tmp_path / "run")
    monkeypatch.setattr("evolve.report.server.LARGEST_COMMAND", 1000)
    with served(run) as address:
        for command, words in [
            ([], "JSON object"),
            ({"kind": "resume"}, "kind must be"),
            ({"kind": "hint", "text": 7}, "has no text"),
            ({"kind": "hint", "text": "x", "hours": "two"}, "must be a number"),
            ({"kind": "hint", "text": "x" * 1000}, "larger than the limit"),
            ({"kind": "ban", "program": True}, "program's number"),
            ({"kind": "ban", "program": 1}, "seed cannot be banned"),
            ({"kind": "ban", "program": 10**30}, "has no program"),
            ({"kind": "add", "program": 1, "files": {"main.py": None}}, "Give the text"),
            ({"kind": "add", "program": 1, "files": {"../x.py": "x = 1"}}, "cannot be the name"),
        ]:
            assert words in send(address, command)["fault"]
        assert "not that of a campaign" in send(address, {"kind": "pause"}, page="../run")["fault"]
        assert send(address, {"kind": "pause"}) == {"said": "The campaign is not running."}
    assert evolve.load(run).summary()["steering"]["events"] == []


def test_each_scorer_has_a_curve_of_its_own(tmp_path):
    report = evolve.report.write(steered(tmp_path / "run"), tmp_path / "report.html")
    curve = unpacked(report)["run"]["page"]["data"]["curve"]
    [earlier] = curve["earlier"]

    def scores(points):
        return [(point["attempts"], point["score"]) for point in points]

    assert scores(curve["records"]["attempts"]) == [(0, 1), (1, 2), (4, 5), (5, 6)]
    assert scores(earlier["records"]["attempts"]) == [(0, 10), (1, 20), (4, 50)]
    assert (scores(earlier["banned"]), curve["banned"]) == ([(2, 999), (3, 1000)], [])
    assert [(mark["attempts"], mark["dollars"]) for mark in curve["changes"]] == [(4, pytest.approx(0.012))]


def test_campaigns_are_compared_only_under_one_scorer_and_show_no_endpoint(tmp_path):
    for name, score, digest in [("a", 2.0, "one"), ("b", 3.0, "one"), ("c", 9.0, "another")]:
        with stored(
            tmp_path / name, minimize=True, score=10.0, settings={"api_base": f"http://{name}.invalid"}
        ) as writer:
            writer.add("x = 1\n", score)
            writer.store.db.execute("INSERT INTO dependencies VALUES ('problem.py', ?)", [digest])
    view = unpacked(evolve.report.write(sorted(tmp_path.iterdir()), tmp_path / "report.html"))[""]["page"]
    assert "a did better than b: 2 against 3." in view["html"] and "This covers only c." in view["html"]
    assert "--api-base" in view["html"] and ".invalid" not in json.dumps(view)


def test_a_paired_campaigns_one_figure_is_its_speed_up(tmp_path):
    with stored(tmp_path / "run", noisy=True, paired=True) as writer:
        best = writer.add("x = 1\n", 3.5)
        writer.store.db.execute("INSERT INTO conclusions (round, program) VALUES (1, ?)", [best])
        for program, score in [(1, 1.0), (best, 1.9), (1, 1.0), (best, 2.1)] * 5:
            writer.store.add_evaluation(
                program, "confirm", "score", Evaluation("scored", score), None, round=1
            )
    summary = evolve.load(tmp_path / "run").summary()
    assert next(figures.verdict(summary)).startswith("Confirmed speed-up: 2.00× (95% interval 1.")
    assert figures.gain(summary).value == contrast.as_text(contrast.result(summary), summary) == "2.00×"


def test_a_bench_cannot_name_a_campaign_outside_it(tmp_path):
    plant(tmp_path / "outside")
    plant(tmp_path / "bench/inside")
    runs = [{"path": "inside"}, {"path": "../outside"}, {"path": "not begun"}]
    result = {"kind": "campaigns", "contenders": [{"campaigns": runs}]}
    (tmp_path / "bench/bench.json").write_text(json.dumps(result))
    assert list(evolve.report.site.Site([tmp_path / "bench"]).pages()) == ["bench", "bench/inside"]
    with served(tmp_path / "bench") as address:  # Nor can its page steer one of its own.
        assert "be steered" in send(address, {"kind": "hint", "text": "x"}, page="bench/inside")["fault"]


def test_a_port_in_use_is_one_sentence():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(evolve.UsageError, match="--port"):
        evolve.report.serve(port=taken.getsockname()[1])


def test_the_loss_curve_passes_over_whatever_is_no_loss():
    losses = [2.0] * 10 + [None] * 10 + [float("nan")] * 10 + [1e308] * 10 + [1.0] * 15
    assert smoothed(losses) == [(10, 2.0), (50, 1.0)]


def test_a_report_quotes_a_horizon_only_at_a_rate_that_it_was_given(tmp_path):
    with stored(tmp_path / "run") as writer:
        writer.add("x = 1\n", 1.5)

    def contents(**rate):
        return json.dumps(unpacked(evolve.report.write(tmp_path / "run", tmp_path / "report.html", **rate)))

    assert "horizon" not in contents()
    assert '"human": null' in contents()
    assert "gains 1% for $300, the horizon is at least $15,000" in contents(human_rate=300)
    with pytest.raises(evolve.UsageError, match="above 0"):
        contents(human_rate=0)
