"""Write the report's folder."""

import os
from collections.abc import Iterable
from pathlib import Path

import jinja2
import msgspec

from .. import __version__
from ..analysis import formatting
from ..analysis.stats import summarise
from ..analysis.study import gather, open_sources
from ..jsontext import dumps
from ..output import atomic_folder
from ..problems import OnError, counted
from ..sources.sample import SAMPLE_NOTICE
from ..sources.source import SourceLike
from .links import ImageLinks, page_names
from .overview import overview
from .scenario import run_views
from .search import catalogue, searched_texts

_HERE = Path(__file__).parent


def report(
    *sources: SourceLike | Iterable[SourceLike],
    out: str | os.PathLike[str],
    image_dir: str | os.PathLike[str] | None = None,
    copy_images: bool = False,
    student: str | None = None,
    on_error: OnError = "raise",
    revision: str | None = None,
    token: str | bool | None = None,
) -> Path:
    """Write a static site to the folder `out`, and return the path of its `index.html`.

    The sources are those of `stats`. Images are looked for in `image_dir` and in each source's own `images/`.
    They are linked where they lie, unless `copy_images` is set.
    """
    opened = open_sources(sources, revision, token)
    with atomic_folder(out, "report") as output:
        links = ImageLinks(opened, image_dir, output if copy_images else None)
        study = gather(opened, student, on_error, with_reasons=True)
        document, pages = summarise(study), page_names(study.scenarios)
        ranked = list(document["models"])
        models = sorted(ranked, key=lambda model: -(document["models"][model]["pass_rate"] or 0))
        templates = _templates()
        templates.globals |= {"stats": document, "models": models, "pages": pages}

        def render(template: str, **context: object) -> bytes:
            return templates.get_template(template).render(context).encode(errors="replace")

        grid = overview(study, document)
        output.write("index.html", render("overview.html", root="", **grid))
        names, texts = list(study.scenarios), []
        for number, (name, runs) in enumerate(study.by_scenario.items()):
            views = run_views(sorted(runs, key=lambda run: ranked.index(run.verdict.model)), study, ranked, links)
            texts.append(searched_texts(views))
            page = render(
                "scenario.html",
                root="../",
                name=name,
                number=number,
                facts=study.scenarios[name],
                previous=names[number - 1] if number else None,
                next=names[number + 1] if number + 1 < len(names) else None,
            )
            # The JSON is nearly all of a page, so it goes in as bytes. Without a `<`, it cannot end its element.
            output.write(pages[name], page.replace(b"<!--runs-->", _json(views).replace(b"<", b"\\u003c")))
        output.write("assets/catalogue.js", b"const CATALOGUE = %b;" % _json(catalogue(grid["rows"], pages)))
        output.write("assets/searched.js", b"const SEARCHED = %b;" % _json(texts))
        for asset in sorted((_HERE / "assets").iterdir()):
            output.write(f"assets/{asset.name}", asset.read_bytes())
        output.details["invented"] = document["invented"]
    links.announce()
    return output.target / "index.html"


def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters |= {
        each.__name__: each for each in (formatting.decimal, formatting.span, formatting.p_value, formatting.size)
    }
    templates.filters["counted"] = counted
    templates.globals |= {"version": __version__, "notice": SAMPLE_NOTICE, "meanings": formatting.BUCKETS}
    return templates


def _json(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:  # a file name that is not UTF-8
        return dumps(value).encode(errors="replace")
