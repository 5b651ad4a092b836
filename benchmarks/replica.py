"""Write a full-size stand-in for the published dataset, in its folder layout.

Real: the verdicts, buckets, strata, image paths and row counts (see facts/).
Invented: all text, all images, the per-step ids and every index column name
except bucket_vs_*. Code must not rely on the invented parts.

    replica.py OUT                                  about 385 MB
    replica.py OUT --scale 0.05 --images small      quick, same row counts
    replica.py OUT --scenarios 4 --dialect tagged   a few runs, written in another way (see dialects.py)
"""

import argparse
import csv
import itertools
import json
import random
from pathlib import Path

from dialects import DIALECTS, dumps

FACTS = Path(__file__).resolve().parent / "facts"
# model: (per-step rows, reasoning source). The card gives no count for Kimi.
MODELS = {
    "opus55": (1283, "none"),
    "gpt6sol": (1979, "openai_summary"),
    "kimik3": (900, "kimi_native"),
    "qwen": (2304, "qwen_native"),
}
MAX_STEPS = 50  # the benchmark stops at 100 messages, and a step is a call plus its result
PIXELS = {
    "worldvqa": (1280, 960), "hiertext": (1600, 1200), "docvqa": (1700, 2200),
    "screenspotpro": (3840, 2160), "chartqapro": (1200, 800), "chartmuseum": (1600, 1000),
    "omnidocbench": (1654, 2339), "infographicvqa": (1200, 4800),
}  # fmt: skip
SEARCH = "api_docs_search_api_docs"
TOOL_IMAGE = '"ImageResult(image_id=9)" Image9: <ImageHere>.'
KINDS = ["string", "integer", "number", "boolean", "array"]


class Inventor:
    """Seeded source of text, tool definitions and runs."""

    def __init__(self, seed, scale, tool_names):
        self.rng = rng = random.Random(seed)
        self.scale = scale
        letters = "eeeettaaooiinnsshrrdlcumwfgypbvk"
        self.words = ["".join(rng.choices(letters, k=rng.randint(2, 9))) for _ in range(20_000)]
        self.words[200:204] = ["café", "東京", "✓", "🙂"]
        self.weights = list(itertools.accumulate(1 / (i + 2) for i in range(len(self.words))))
        self.parameters = ["query", "id", "type", "title", "amount", "due_date", *self.words[500:620]]
        names = [SEARCH, "execute_code", *tool_names, *(f"{w}_tool" for w in self.words[900:1200])]
        self.tools = {name: self.tool(name) for name in names}
        self.system = self.text(600)

    def text(self, words):
        count = max(2, int(words * self.scale))
        return " ".join(self.rng.choices(self.words, cum_weights=self.weights, k=count))

    def tool(self, name):
        chosen = self.rng.sample(self.parameters, self.rng.randint(0, 5))
        properties = {p: {"type": self.rng.choice(KINDS), "description": self.text(9)} for p in chosen}
        for spec in properties.values():
            if spec["type"] == "array":
                spec["items"] = {"type": "string"}
        parameters = {"type": "object", "properties": properties, "required": chosen[:1]}
        function = {"name": name, "description": self.text(24), "parameters": parameters}
        return {"type": "function", "function": function}

    def value(self, kind):
        choices = {
            "string": ["2026-04-16", "5", self.text(3)],
            "integer": [self.rng.randint(0, 500)],
            "number": [0.7, 19.99, 1e-12],
            "boolean": [True, False],
            "array": [[], [self.text(2)]],
        }
        return self.rng.choice(choices[kind])

    def call(self, name):
        properties = self.tools[name]["function"]["parameters"]["properties"]
        return {"name": name, "arguments": {p: self.value(s["type"]) for p, s in properties.items()}}

    def result(self):
        if self.rng.random() < 0.08:
            return f"NameError: name '{self.rng.choice(self.words)}' is not defined"
        count = max(1, int(self.rng.lognormvariate(1, 0.9) * min(1, self.scale * 4)))
        rows = [{"id": self.rng.randint(1, 9999), "body": self.text(28)} for _ in range(min(count, 60))]
        return json.dumps(rows, ensure_ascii=False)

    def step_counts(self, runs, total):
        weights = [self.rng.lognormvariate(0, 0.5) for _ in range(runs)]
        counts = [min(MAX_STEPS, max(6, round(w * total / sum(weights)))) for w in weights]
        while gap := total - sum(counts):
            i = self.rng.randrange(runs)
            counts[i] = min(MAX_STEPS, max(6, counts[i] + (1 if gap > 0 else -1)))
        return counts

    def run(self, scenario, steps, thinks):
        """Return the tool list and a list of (user text or None, images, step) for one run."""
        rng = self.rng
        extra = rng.sample(list(self.tools), max(2, int(rng.randint(15, 75) * min(1, self.scale * 2))))
        names = list(dict.fromkeys([SEARCH, "execute_code", *scenario["expected_tools"], *extra]))
        starts = [0, *sorted(rng.sample(range(1, steps), scenario["num_user_rounds"] - 1))]
        capped = steps == MAX_STEPS
        events, calls, shown = [], [], 0
        for k in range(steps):
            user, images = None, []
            if k in starts:
                ids = scenario["images_by_round"].get(str(starts.index(k) + 1), [])
                images = [scenario["image_paths"][i] for i in ids]
                labels = [f"Image{shown + n + 1}: <ImageHere>. " for n in range(len(images))]
                user, shown = "".join(labels) + self.text(45), shown + len(images)
            if k + 1 in starts or (k == steps - 1 and not capped):
                calls = []
            elif not (capped and k > 20 and calls):  # a capped run repeats its last call
                calls = [self.call(rng.choice(names)) for _ in range(rng.choice([1] * 7 + [2, 3]))]
            step = {
                "think": self.text(rng.randint(20, 160)) if thinks else "",
                "say": self.text(25) if not calls or rng.random() < 0.4 else "",
                "calls": calls,
                "results": [] if k == steps - 1 else [self.result() for _ in calls],
            }
            events.append((user, images, step))
        return [self.tools[name] for name in names], events


def gets_image(scenario, number, step):
    """Tell whether a tool answers this step with an image. One does, once, in about half of the scenarios."""
    has_sound_result = bool(step["results"]) and not step["results"][0].startswith("NameError")
    return int(scenario[-4:]) % 2 == 1 and number == 3 and has_sound_result


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def write_csv(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def write_model(out, model, inventor, dialect, scenarios, buckets):
    """Write one model's two files and return its rows of the runs table."""
    total, reasoning_source = MODELS[model]
    all_verdicts = [row for row in read_csv(FACTS / "verdicts.csv") if row["model"] == model]
    verdicts = [row for row in all_verdicts if row["scenario"] in scenarios]
    total = total * len(verdicts) // len(all_verdicts)
    file = f"{dialect.file_names.get(model, model)}.jsonl"
    full, per_step = (out / "data" / kind / file for kind in ("full", "per_step"))
    rows = []
    with full.open("w", encoding="utf-8") as runs, per_step.open("w", encoding="utf-8") as steps:
        for verdict, count in zip(verdicts, inventor.step_counts(len(verdicts), total), strict=True):
            name, rep, passed = verdict["scenario"], int(verdict["rep"]), verdict["pass"] == "true"
            tools, events = inventor.run(scenarios[name], count, reasoning_source != "none")
            meta = {
                "scenario": name, "model": model, "rep": rep, "pass": passed,
                "bucket": buckets[name].get(f"bucket_vs_{model}"),
                "reasoning_source": reasoning_source, "sandbox_commit": "6397aba", "n_steps": count,
            }  # fmt: skip
            record = {
                "id": f"{name}_{model}_rep{rep}", "image": [], "system": inventor.system,
                "tools": dumps(tools) if dialect.tools_as_text else tools, "conversations": [], "meta": meta,
            }  # fmt: skip
            for k, (user, images, step) in enumerate(events):
                shows_image = dialect.tool_image is not None and gets_image(name, k, step)
                if shows_image:
                    step["results"][0] = TOOL_IMAGE
                action, results = dialect.turns(step)
                record["image"] += images
                opening = [("user", user)] if user else []
                record["conversations"] += [{"from": f, "value": v} for f, v in opening + action]
                steps.write(dumps({**record, "id": f"{record['id']}_step{dialect.first_step + k}"}) + "\n")
                if shows_image:
                    record["image"] += dialect.tool_image
                record["conversations"] += [{"from": f, "value": v} for f, v in results]
            runs.write(dumps(record) + "\n")
            rows.append({
                "scenario": name, "model": model, "rep": rep, "pass": passed,
                "judge_score": 1.0 if passed else inventor.rng.choice([0.2, 0.6, 0.8]),
                "turns": len(record["conversations"]), "tokens": inventor.rng.randint(9_000, 900_000),
                "api_calls": count, "wall_time": round(inventor.rng.uniform(20, 900), 1),
            })  # fmt: skip
    return rows


def write_index(folder, runs, scenarios, buckets, inventor, dialect):
    def status(scenario, model):
        marks = [run["pass"] for run in runs if (run["scenario"], run["model"]) == (scenario, model)]
        if len(marks) < 3:
            return "pending" if marks else "no_data"
        return {0: "fail", 3: "stable"}.get(sum(marks), "unstable")

    keys = ("scenario", "dataset_type", "challenge_type", "image_arrival")
    columns = {key: key for key in keys} | {"dataset_type": dialect.type_column}
    strata = [{columns[key]: scenario[key] for key in keys} for scenario in scenarios.values()]
    table = [
        {**row, **{f"{m}_status": status(row["scenario"], m) for m in MODELS}, **buckets[row["scenario"]]}
        for row in strata
    ]
    write_csv(folder / "scenarios.csv", table)
    runs = [run | {"model": dialect.table_names.get(run["model"], run["model"])} for run in runs]
    write_csv(folder / "runs.csv", runs)
    write_csv(folder / "results.csv", [{**run, "judge_reasoning": f'"{inventor.text(30)}",\nend'} for run in runs])
    listing = strata if dialect.json_has_strata else {"seed": 0, "scenarios": list(scenarios)}
    (folder / "scenarios.json").write_text(json.dumps(listing, indent=1), encoding="utf-8")
    lines = ["# Buckets", "", "| Scenario | vs Opus | Why Qwen fails |", "|---|---|---|"]
    lines += [
        f"| {row['scenario']} | {row['bucket_vs_opus55']} | {inventor.text(18)} |"
        for row in table
        if row["qwen_status"] == "fail"
    ]
    (folder / "buckets.md").write_text("\n".join(lines) + "\n", encoding="utf-8")


def write_images(folder, scenarios, shrink):
    from PIL import Image, ImageDraw

    rng = random.Random(0)
    print_line = Image.new("L", (16_000, 16))
    ImageDraw.Draw(print_line).text((0, 2), " ".join(f"{rng.getrandbits(32):x}" for _ in range(400)), fill=255)
    for name in (path for scenario in scenarios.values() for path in scenario["image_paths"]):
        size = tuple(side // shrink + rng.randrange(40) for side in PIXELS[name.split("/")[0]])
        image = Image.new("RGB", size, tuple(rng.randrange(150, 256) for _ in range(3)))
        for y in range(0, size[1], 16):
            image.paste("black", (-rng.randrange(12_000), y), print_line)
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(folder / name, quality=95)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--dialect", choices=DIALECTS, default="card")
    parser.add_argument("--scale", type=float, default=1.0, help="length of the texts")
    parser.add_argument("--images", choices=["small", "full"], help="also write OUT/images (needs Pillow)")
    parser.add_argument("--scenarios", type=int, help="write only the first so many")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    scenarios = {s["scenario"]: s for s in json.loads((FACTS / "scenarios.json").read_text(encoding="utf-8"))}
    buckets = {row["scenario"]: row for row in read_csv(FACTS / "buckets.csv")}
    tool_names = sorted({name for s in scenarios.values() for name in s["expected_tools"]})
    scenarios = dict(itertools.islice(scenarios.items(), args.scenarios))
    dialect = DIALECTS[args.dialect]
    inventor = Inventor(args.seed, args.scale, tool_names)
    for folder in ("data/full", "data/per_step", "index"):
        (args.out / folder).mkdir(parents=True, exist_ok=True)
    runs = [row for m in MODELS for row in write_model(args.out, m, inventor, dialect, scenarios, buckets)]
    write_index(args.out / "index", runs, scenarios, buckets, inventor, dialect)
    (args.out / "scenarios/nominal").mkdir(parents=True, exist_ok=True)
    for name, scenario in scenarios.items():
        (args.out / f"scenarios/nominal/{name}.json").write_text(json.dumps({"image_paths": scenario["image_paths"]}))
    if args.images:
        write_images(args.out / "images", scenarios, shrink=1 if args.images == "full" else 10)


if __name__ == "__main__":
    main()
