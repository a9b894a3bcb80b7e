"""Score a predictor by how well it would compress a generated log, whose fields have hidden relations."""

import math
import runpy
import traceback
from random import Random

from openevolve.evaluation_result import EvaluationResult

LINES = 250
LINES_SHOWN = 16
FIELDS = ("time", "user", "request", "method", "path", "status", "size", "duration")
USERS = ("ada", "bela", "chen", "dara", "emil", "femi", "gus", "hana", "ivo")
# A user goes from each page to one of these, and the first is the likeliest.
NEXT_PAGES = {
    "home": ("list", "find", "cart"),
    "list": ("item", "list", "home"),
    "find": ("item", "find", "list"),
    "item": ("pics", "cart", "item"),
    "pics": ("item", "cart", "list"),
    "cart": ("pay", "list", "home"),
    "pay": ("home", "pay", "cart"),
}


def make_log():
    rng = Random(2718)
    sizes = {page: rng.randrange(300, 4000) for page in NEXT_PAGES}
    visits = {
        user: {
            "page": "home",
            "request": rng.randrange(0x1000, 0xE000),
            "item": 100,
            "lag": rng.randrange(60),
        }
        for user in USERS
    }
    active = rng.sample(USERS, 3)
    fetched = set()
    time = 4_170_000
    outage = 0
    lines = []
    for _ in range(LINES):
        if rng.random() < 0.06:
            active[rng.randrange(3)] = rng.choice(USERS)
        active.insert(0, active.pop(rng.choices(range(3), (1, 2, 6))[0]))
        user = active[0]
        visit = visits[user]
        [page] = rng.choices(NEXT_PAGES[visit["page"]], (7, 2, 1))
        if page == "item":
            visit["item"] = 100 + 37 * int(rng.paretovariate(0.7)) % 900
        visit["page"] = page
        visit["request"] += 1 + USERS.index(user) % 3
        is_about_item = page in ("item", "pics", "cart")
        path = f"/{page}/{visit['item']}" if is_about_item else f"/{page}"
        method = "POST" if page in ("cart", "pay") else "GET"
        outage = 4 if rng.random() < 0.015 else max(0, outage - 1)
        status = 200
        size = sizes[page] + (3 * visit["item"] if is_about_item else 11 * len(user))
        if outage:
            status = 503
            size = 88
        elif method == "GET" and (user, path) in fetched:
            status = 304
            size = 0
        else:
            fetched.add((user, path))
        duration = visit["lag"] + size // 40 + 200 * (method == "POST") + rng.randrange(3)
        lines.append(f"{time} {user} {visit['request']:04x} {method} {path} {status} {size} {duration}ms\n")
        time += duration + 10 * int(rng.expovariate(0.5))
    return lines


def bits_by_field(model_class, lines):
    alphabet = "".join(sorted(set("".join(lines))))
    model = model_class(alphabet)
    bits = dict.fromkeys(FIELDS, 0.0)
    for line in lines:
        field = 0
        for character in line:
            weights = [float(weight) for weight in model.predict()]
            total = sum(weights)
            if len(weights) != len(alphabet) or min(weights) <= 0 or not math.isfinite(total):
                raise ValueError(f"predict must return {len(alphabet)} finite weights above zero")
            bits[FIELDS[field]] -= math.log2(weights[alphabet.index(character)] / total)
            model.update(character)
            field += character == " "
    return bits


def evaluate(program_path):
    lines = make_log()
    try:
        bits = bits_by_field(runpy.run_path(program_path)["Model"], lines)
    except Exception:
        return EvaluationResult({"combined_score": 0.0}, {"traceback": traceback.format_exc(limit=-2)})
    total = sum(bits.values())
    metrics = {"combined_score": 8 * len("".join(lines)) / total}
    metrics |= {f"bits_a_line_for_{field}": cost / LINES for field, cost in bits.items()}
    # Programs that differ are shown different parts of the log, so that there is more to learn as they go.
    first = round(total) % (LINES - LINES_SHOWN)
    return EvaluationResult(metrics, {"some_lines": "\n" + "".join(lines[first : first + LINES_SHOWN])})
