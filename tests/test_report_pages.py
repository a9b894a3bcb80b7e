"""The report and the live view in headless Chromium. Each page load costs seconds, so there are few."""

import asyncio
import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import campaigns
import pytest
from browser import CHROMIUM, launched, opened
from inprocess import InProcess, run_in_process
from playwright.sync_api import expect
from provider import returning
from stored import MARKUP, SPELT, agents_campaign, plant, served, steered, stored

import evolve
from evolve.analysis import wording
from evolve.models import Scripted
from evolve.report.rendering import HERE

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="there is no chromium on the PATH")
WIDE = {"width": 900, "height": 600}
PHONE = {"width": 390, "height": 800}


@pytest.fixture(scope="module")
def browser(runs):
    """After the campaigns are made, since Playwright holds this thread's event loop."""
    with launched(viewport=WIDE, permissions=["clipboard-read", "clipboard-write"]) as page:
        yield page


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder, quiet = tmp_path_factory.mktemp("runs"), {"quiet": True, "workers": 1, "concurrency": 1}
    evolve.run("mlp", attempts=8, operators="tune", compute_price=1, out=folder / "real", **quiet)
    evolve.revalidate(folder / "real", repeats=3, quiet=True)  # Its random weights make it noisy.
    noisy = InProcess(score=lambda names, rng: 5 + names["x"] + rng.normal(0, 0.1))
    run_in_process(folder / "noisy", "x = 1.0\n", noisy, attempts=30, operators="tune", compute_price=1)
    run_in_process(folder / "brief", "x = 1.0\n", noisy, attempts=0, operators="tune", islands=3)
    steered(folder / "steered")
    with stored(folder / "noisy") as writer:  # as `evolve revalidate` leaves it
        programs = list(writer.store.leaders())
        writer.store.set_facts(revalidation={"programs": programs, "repeats": 3, "round": 30})
        for program, offset in ((program, offset) for program in programs for offset in (-0.1, 0, 0.1)):
            result = evolve.core.records.Evaluation("scored", writer.store.program(program).score + offset)
            writer.store.add_evaluation(program, "revalidate", "score", result, 0)
    with stored(folder / "empty"), stored(folder / "failed") as writer:
        writer.add("x = 1\n", error="It broke.")
    plant(folder / f"planted {MARKUP.replace('/', '')}")
    agents_campaign(folder / "agent")
    arms = {"policies": "islands,greedy", "repeats": 2, "attempts": 2, "operators": "tune"}
    evolve.bench("rugged", set={"noise": 0}, out=folder / "bench", **arms, **quiet)
    return folder


@pytest.fixture(scope="class")
def report(browser, runs):
    file = evolve.report.write(sorted(runs.glob("[!.]*")), runs / "report.html", human_rate=2500)
    with opened(browser, file.as_uri()) as page:
        yield page


def visit(page, name):
    """Through the front page's link, as a reader would."""
    page.click(".brand")
    page.locator("#members a", has_text=name).click()
    expect(page.locator(".where")).to_contain_text(name)
    page.wait_for_selector("body[data-ready]")


def tab(page, name):
    page.locator("#tabs button", has_text=name).click()
    return page.locator("#panel")


def legend(page, chart):
    """A chart is drawn only once it is in sight."""
    page.locator(f"#{chart}").scroll_into_view_if_needed()
    expect(page.locator(f"#{chart} .legendtext").first).to_be_attached()
    return page.locator(f"#{chart} .legendtext").all_text_contents()


def traces(page, chart):
    """The y values that a chart has, by the name of each trace."""
    legend(page, chart)
    return dict(page.evaluate(f"document.getElementById('{chart}').data.map(({{ name, y }}) => [name, y])"))


def search(page, words, count):
    """The keys of what is listed."""
    page.fill("#search", words)
    expect(page.locator("#list-title")).to_have_text(f"Found {count}")
    return page.locator("#list button").evaluate_all("(buttons) => buttons.map((one) => one.dataset.show)")


def check_searches(page):
    """The file and the server must find the same in the steered campaign."""
    assert search(page, "141", 2) == ["p141", "a141"]
    assert search(page, "TUNE", 1) == ["p7"]
    assert search(page, "banned", 2) == ["p3", "p4"]
    assert search(page, "211", 1) == ["a211"]
    assert search(page, "not found", 70)[:2] == ["a7", "a10"]
    assert len(search(page, "crashed", 140)) == 100
    page.click("#list-more")
    expect(page.locator("#list button")).to_have_count(140)
    page.click("#list-reset")
    expect(page.locator("#list b")).to_have_text(["1", "2", "5", "6"])


class TestTheFile:
    """These share one loading of it."""

    def test_a_real_campaign(self, report, runs):
        visit(report, "real")
        campaign = evolve.load(runs / "real")
        expect(report.locator(".headline")).to_have_text(next(wording.verdict(campaign.summary())))
        added = [line[1:] for line in campaign.diff(1, campaign.best.id).splitlines()[2:] if line[0] == "+"]
        assert report.locator("#winning .added > span").all_text_contents() == added != []
        assert report.locator("#authors .written > span").all_text_contents() == added
        assert report.evaluate("[...document.images].map((image) => image.naturalWidth > 0)") == [True, True]
        assert "Passed stage 1" in report.locator(".funnel").text_content()
        legend(report, "curve")
        report.locator("#curve-axis button", has_text="Dollars").click()
        assert "a person" in legend(report, "curve")

        # Choose the seed's node with the mouse, and compare it with the best.
        legend(report, "tree")
        seed = report.locator("#tree .scatterlayer .trace").nth(-2).locator(".point")
        seed.scroll_into_view_if_needed()
        seed.hover(force=True)
        expect(report.locator("#tree .hovertext")).to_contain_text("program 1")
        seed.click(force=True)
        expect(report.locator("#inspector h2")).to_have_text("Program 1 seed")
        assert report.evaluate("document.getElementById('tree').layout.shapes[0].xanchor") == 0  # the ring
        expect(tab(report, "Source").locator(".row > span")).to_have_text(campaign.seed.source.splitlines())
        report.fill("#against", str(campaign.best.id))
        expect(report.locator("#panel .removed > span")).to_have_text(added)
        report.fill("#against", "999")
        expect(report.locator("#panel")).to_contain_text("does not hold that program or attempt")

        holders = {each.program for each in campaign.attempts() if added[0].strip() in (each.source or "")}
        assert set(search(report, added[0].strip().upper(), len(holders))) == {f"p{one}" for one in holders}

    def test_a_noisy_campaign_has_both_curves(self, report):
        visit(report, "noisy")
        expect(report.locator(".headline")).to_contain_text("Confirmed gain")
        assert {"best single measurement", "best re-validated", "confirmed, 95%"} <= set(
            legend(report, "curve")
        )

    def test_a_noisy_verdict_names_one_gain_and_has_its_detail_on_demand(self, report, runs):
        for name in ("real", "noisy"):
            visit(report, name)
            shown = report.inner_text("#verdict")
            assert not re.search("search saw|holds zero|winner's.curse|in the search,|luck alone", shown)
        gain = evolve.load(runs / "noisy").gain.mean
        assert re.findall(r"gain\W+([\d.]+)", shown, re.IGNORECASE) == [f"{gain:.4g}"] * 2
        assert "The 95% interval is the range in which" in shown
        report.click("#method summary")
        assert "luck alone can make one look better" in report.inner_text("#verdict")

    def test_side_by_side_has_one_figure_a_verdict_and_the_settings_that_differ(self, report, runs):
        report.click(".brand")
        better, worse = (f"{evolve.load(runs / name).best.confirmed.mean:.4g}" for name in ("noisy", "brief"))
        expect(report.locator(".headline", has_text="noisy")).to_have_text(
            f"noisy did better than brief: {better} against {worse}."
        )
        expect(report.locator("#members tr", has_text="noisy").locator("b")).to_have_text(better)
        problem = report.locator("[id^=problem-]", has_text="in process")
        expect(problem.locator("tr")).to_contain_text(["briefnoisy", "--attempts030", "--islands32"])
        number = problem.get_attribute("id").removeprefix("problem-")
        report.locator(f"#figures-{number}").scroll_into_view_if_needed()
        expect(report.locator(f"#figures-{number} .textpoint")).to_have_text([worse, better])
        expect(report.locator(f"#lines-{number}")).to_be_hidden()  # It has the search's own, lucky, scores.

    def test_a_steered_campaign(self, report):
        visit(report, "steered")
        expect(report.locator("#events li > div")).to_have_text(
            [
                "Version 2 of the scorer began. problem.py has changed.",
                "Program 5 was added by a person (1.5 h). It scores 5.",
                f"Hint 2 was given (0.5 h): {SPELT}",
                f"Program 3 was banned: It cheats. {SPELT}",
            ]
        )
        assert report.locator("form, [data-command], main a, main img").count() == 0
        expect(report.locator("#hybrid tr")).to_contain_text(
            ["gain", "people60%3$2002", "the search40%2$0.86"]
        )
        assert traces(report, "hybrid-chart") == {
            "people": [0, 0, 60, 60, 60],
            "the search": [0, 20, 80, 100, 100],
        }

        present = traces(report, "curve")
        assert (present["best so far"], present["added by a person"]) == ([1, 2, 5, 6, 6], [5])
        expect(report.locator("#curve .shape-label-text")).to_have_text("scorer 2 begins")
        report.get_by_role("button", name="Scorer 1").click()
        earlier = traces(report, "curve")
        assert (earlier["best so far"], earlier["banned"]) == ([10, 20, 50, 50], [999, 1000])
        assert len(earlier["steering"]) == 3
        assert {"banned", "added by a person"} <= set(legend(report, "tree"))

    def test_the_campaign_by_ideas(self, report):
        visit(report, "steered")
        caching, smaller = report.locator("#stored-ideas tr:has(td)").all()
        expect(caching.locator("td")).to_contain_text([SPELT, "diff, with scripted", "5", "+1"])
        expect(smaller.locator("td")).to_contain_text(["Smaller steps", "tune", "6", "-1"])
        expect(report.locator("#makers b")).to_have_text(
            ["a person", "diff, with scripted", "tune, with scripted"]
        )
        expect(report.locator("#makers td:nth-child(4)")).to_have_text(
            ["3", "2", "0"]
        )  # as in the hybrid curve
        expect(report.locator("#makers code")).to_have_text("x = 5")
        expect(report.locator("#makers .reasons").nth(1)).to_contain_text(f"Cache the sums. {SPELT}")

    def test_search_finds_numbers_operators_and_outcomes_and_a_failure_lists_its_attempts(self, report):
        visit(report, "steered")
        check_searches(report)
        report.get_by_role("button", name="List all 70").click()
        expect(report.locator("#list b")).to_have_text([f"attempt {number}" for number in range(7, 217, 3)])
        expect(report.locator("#list button").first).to_be_focused()
        report.keyboard.press("Enter")
        expect(report.locator("#inspector h2")).to_have_text("Attempt 7 bad_edit")

    def test_a_link_leads_to_its_program_and_comparison_and_back_returns(self, report):
        visit(report, "steered")
        report.locator("#list button").nth(2).click()
        expect(report.locator("#inspector")).to_be_focused()
        report.fill("#against", "3")
        expect(report.locator("#panel h3")).to_have_text("From program 3 to program 5 (5)")
        report.click("#copy-link")
        expect(report.locator("#copy-link")).to_have_text("Copied")
        link = report.evaluate("navigator.clipboard.readText()")

        report.locator("#list button").nth(1).click()
        expect(report.locator("#panel h3")).to_have_text("From program 1 (1) to program 2 (2)")
        expect(report.locator("#against")).to_have_value("")
        report.go_back()
        expect(report.locator("#panel h3")).to_have_text("From program 3 to program 5 (5)")
        report.locator("nav button", has_text="Failures").click()
        expect(report.locator("#losses")).to_be_focused()

        report.goto("about:blank")
        report.goto(link)
        report.wait_for_selector("body[data-ready]")
        expect(report.locator("#inspector h2")).to_have_text("Program 5 scored added by a person")
        expect(report.locator("#panel h3")).to_have_text("From program 3 to program 5 (5)")
        expect(report.locator("#panel")).to_be_in_viewport()

    def test_planted_markup_stays_text(self, report):
        visit(report, "planted")
        for place in (
            "h1",
            "#winning-diff",
            "#feedback",
            "#authors",
            "#list",
            "#losses",
            "#spending",
            ".facts",
        ):
            expect(report.locator(place)).to_contain_text(SPELT)
        for name in ("Diff", "Source", "Prompt", "Reply", "Metrics", "Output"):
            expect(tab(report, name)).to_contain_text(SPELT)
        report.locator("#losses tr", has_text="bad_edit").locator("[data-show]").click()
        expect(report.locator("#inspector h2")).to_have_text("Attempt 4 bad_edit")
        expect(report.locator("#panel")).to_have_text(SPELT)
        legend(report, "tree")
        report.locator("#tree-colour button", has_text="Operator").click()
        assert "migrated" in legend(report, "tree")
        assert any(name.startswith("=1+1 <b>x</b>") for name in legend(report, "tree"))
        assert report.locator("main a, main script, main img:not([src^='data:image/svg'])").count() == 0

    def test_an_agents_work_stays_text(self, report):
        visit(report, "agent")
        expect(tab(report, "Account")).to_have_text(f"{SPELT} Three was best.")
        trials = tab(report, "Trials")
        expect(trials.locator("tr td:nth-child(2)")).to_have_text(["crashed", "scored", "scored"])
        expect(trials.locator("tr", has_text="became the child")).to_contain_text("2scored3")
        expect(trials.locator(".added").first).to_contain_text(SPELT)
        expect(trials.locator(".told")).to_contain_text("ZeroDivisionError")
        transcript = tab(report, "Transcript")
        expect(transcript.locator(".entry > b")).to_have_text(
            [*["Agent", "Tool", "Result", "Tool", "Result"] * 3, "Agent"]
        )
        expect(transcript.locator(".entry > p").first).to_have_text(SPELT)
        assert report.locator("main a, main script, main img").count() == 0
        expect(tab(report, "Reply")).to_contain_text("the bill is for all of them. Tokens: 400 in, 40 out.")

    def test_an_empty_campaign_a_failed_one_and_a_bench_fit_a_phone(self, report, runs):
        report.set_viewport_size(PHONE)
        verdict = json.loads((runs / "bench/bench.json").read_text())["verdict"]
        for name, words in {
            "empty": "No program beat",
            "failed": "No attempt was scored",
            "bench": verdict,
        }.items():
            visit(report, name)
            expect(report.locator(".banner")).to_contain_text(words)
            assert report.evaluate("document.documentElement.scrollWidth") == 390
            assert report.locator(".banner.doubtful").count() == (name == "failed")
        assert legend(report, "lines-0") == ["islands", "greedy"]
        report.locator("#contenders a").first.click()
        expect(report.locator("#inspector h2")).to_contain_text("Program")

    def test_a_phone_has_every_figure_in_sight_a_menu_and_charts_that_scroll(self, report):
        report.set_viewport_size(PHONE)
        boxes = (
            "(all) => all.filter((one) => one.checkVisibility()).map((one) => one.getBoundingClientRect())"
        )
        report.click(".brand")
        for name in ("", "steered"):
            if name:
                visit(report, name)
            expect(report.locator("td").first).to_be_attached()
            assert max(box["right"] for box in report.locator("td, dd").evaluate_all(boxes)) <= 390
            links = report.locator("a, .link, .action").evaluate_all(boxes)
            assert min(min(box["width"], box["height"]) for box in links) >= 36
        report.click("#menu")
        report.locator("nav button", has_text="Progress").click()
        expect(report.locator("nav")).to_be_hidden()
        expect(report.locator("#curve")).to_be_in_viewport()

        legend(report, "curve")
        before = report.evaluate("scrollY")
        device = report.context.new_cdp_session(report)
        for kind, y in [("Start", 420), ("Move", 400), ("Move", 340), ("Move", 280), ("End", None)]:
            points = [{"x": 220, "y": y}] if y else []
            device.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
        campaigns.until(lambda: report.evaluate("scrollY") > before + 50, patience=20)
        report.set_viewport_size(WIDE)


def test_a_live_page_changes_and_keeps_the_readers_place(browser, tmp_path):
    with stored(run := tmp_path / "run") as writer:
        writer.add("x = 1\n", 2.0)
    with served(run) as address, opened(browser, address) as page:
        expect(page.locator(".headline")).to_contain_text("by 1.")
        page.locator("#list button").first.click()
        expect(page.locator("#inspector")).to_be_focused()
        page.locator("#list button").last.focus()
        page.evaluate("""() => {
          const text = document.querySelector(".status").firstChild;
          const start = text.data.indexOf("attempts");
          getSelection().setBaseAndExtent(text, start, text, start + "attempts".length);
        }""")
        with stored(run) as writer:
            writer.add("x = 1\ny = 41\n", 43.0, [2])
            writer.store.add_entry(2, "result", "A line.\n" * 20)
        expect(page.locator(".headline")).to_contain_text("by 42.")
        expect(page.locator("#winning-diff")).to_contain_text("y = 41")
        expect(page.locator("#list button")).to_have_count(3)
        expect(page.locator("#authors")).to_contain_text("y = 41")
        expect(page.locator(".status")).to_contain_text("2 attempts")
        expect(page.locator("#inspector h2")).to_have_text("Program 1 seed")
        assert page.evaluate("[document.activeElement.dataset.show, String(getSelection())]") == [
            "p2",
            "attempts",
        ]
        page.fill("#search", "y = 4")
        expect(page.locator("#list b")).to_have_text(["3"])
        page.locator("#list button").click()
        expect(page.locator("#inspector h2")).to_contain_text("Program 3")
        expect(tab(page, "Transcript").locator("pre")).to_be_hidden()
        page.locator("#panel summary", has_text="20 lines").click()
        expect(page.locator("#panel pre")).to_be_visible()

        with stored(run) as writer:
            writer.store.note_progress = lambda reason: None
            writer.store.db.execute("UPDATE launches SET stop_reason = NULL")  # as a kill leaves it
        expect(page.locator("#state")).to_have_text("dead")
        expect(page.locator("#panel pre")).to_be_visible()


class Gated(Scripted):
    """A model whose programs return 1, 2, 3 and so on. It gives each reply only once it is allowed to."""

    def __init__(self):
        self.prompts, self.allowed = [], threading.Semaphore(2)
        super().__init__(lambda prompt, seed: returning(len(self.prompts)))

    async def complete(self, prompt, random_seed):
        self.prompts.append(prompt)
        while not self.allowed.acquire(blocking=False):
            await asyncio.sleep(0.05)
        return await super().complete(prompt, random_seed)


def test_the_controls_steer_a_real_campaign(browser, runs, tmp_path):
    model, run = Gated(), tmp_path / "run"
    settings = {"attempts": 8, "operators": "diff", "workers": 1, "concurrency": 1, "quiet": True}
    with ThreadPoolExecutor() as threads:
        ending = threads.submit(
            evolve.run, campaigns.write(tmp_path / "problem"), model=model, out=run, **settings
        )
        try:
            campaigns.until(lambda: len(model.prompts) == 3 or ending.done())
            with served(run, runs / "steered") as address, opened(browser, f"{address}#page=run") as page:
                steer_while_it_runs(page, model, run)
                assert isinstance(ending.exception(), evolve.Interrupted)
                add_a_program(page, run)
                page.goto(f"{address}#page=steered&show=p2")
                expect(page.locator("#makers")).to_contain_text("Sort the items first.")
                page.wait_for_selector("body[data-ready]")
                expect(page.locator("#inspector h2")).to_have_text("Program 2 scored")
                expect(page.locator("#panel")).to_be_in_viewport()
                expect(page.locator("#state")).to_have_text("finished")
                check_searches(page)
        finally:
            model.allowed.release(8)


def steer_while_it_runs(page, model, run):
    expect(page.locator("#state")).to_have_text("running")
    expect(page.locator(".budgets")).to_have_text("Attempts: 2 of 8")
    expect(page.locator("progress")).to_have_attribute("value", "0.25")
    page.fill("#hint textarea", f"Think of {MARKUP}")
    page.fill("#hint input", "0.5")
    page.get_by_role("button", name="Give the hint").dblclick()
    expect(page.locator("#events li")).to_contain_text([f"Hint 1 was given (0.5 h): Think of {MARKUP}"])
    page.fill("#hint textarea", "This is half writ")
    model.allowed.release()
    expect(page.locator(".headline")).to_contain_text("by 3.")
    campaigns.until(lambda: len(model.prompts) == 4)
    assert MARKUP in model.prompts[3].system
    expect(page.locator("#hint textarea")).to_have_value("This is half writ")
    page.get_by_role("button", name="Withdraw").click()
    expect(page.locator("#events li").first).to_contain_text("Hint 1 was withdrawn.")
    assert evolve.hints(run) == []

    expect(page.locator("#inspector h2")).to_have_text("Program 4 scored")
    page.get_by_role("button", name="Ban…").click()
    expect(page.locator("#ban textarea")).to_be_focused()
    page.keyboard.insert_text("It cheats.")
    page.get_by_role("button", name="Ban it").click()
    expect(page.locator(".headline")).to_contain_text("by 2.")
    page.locator("#events li", has_text="Program 4 was banned: It cheats.").get_by_text("Show").click()
    expect(page.locator("#inspector h2")).to_have_text("Program 4 scored banned")
    page.get_by_role("button", name="Undo").click()
    expect(page.locator(".headline")).to_contain_text("by 3.")
    expect(page.locator("#inspector h2")).to_have_text("Program 4 scored")

    page.get_by_role("button", name="Pause").click()
    expect(page.locator("#state")).to_have_text("pausing")
    model.allowed.release()
    expect(page.locator("#state")).to_have_text("paused")


def add_a_program(page, run):
    """The campaign is stopped, so the server scores the program itself."""
    page.get_by_role("button", name="Edit…").click()
    editor = page.locator("#editors textarea")
    expect(editor).to_have_value(evolve.load(run).program(4).source)
    page.get_by_role("button", name="Score it").click()
    expect(page.locator("#add output")).to_contain_text("the same code as program 4")
    editor.fill(campaigns.SEED.replace("0.0", "40"))
    page.get_by_role("button", name="Score it").click()
    expect(page.locator("#add output")).to_have_text("Program 6 was added by a person. It scores 40.")
    expect(page.locator(".headline")).to_contain_text("by 40.")
    expect(page.locator("#hybrid tr").nth(1)).to_contain_text("people90%")
    assert (evolve.load(run).best.operator, evolve.load(run).best.parent) == ("human", 4)


def test_the_pages_diff_finds_a_longest_common_subsequence(browser):
    check = """() => {
      let state = 1;
      const draw = (n) => (state = (state * 48271) % 2147483647) % n;
      const list = () => Array.from({ length: draw(9) }, () => draw(3));
      const longest = (a, b) => !a.length || !b.length ? 0 : a[0] === b[0]
        ? 1 + longest(a.slice(1), b.slice(1)) : Math.max(longest(a.slice(1), b), longest(a, b.slice(1)));
      return Array.from({ length: 500 }, () => [list(), list()]).filter(([a, b]) => {
        const pairs = matchingPairs(a, b);
        const rises = ([i, j], n) => !n || (i > pairs[n - 1][0] && j > pairs[n - 1][1]);
        const agrees = ([i, j]) => i in a && a[i] === b[j];
        return pairs.length !== longest(a, b) || !pairs.every(rises) || !pairs.every(agrees);
      });
    }"""
    assert browser.evaluate(f"() => {{ {(HERE / 'static/diff.js').read_text()}; return ({check})(); }}") == []
