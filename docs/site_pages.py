"""The pages are written for a git host. This copies them to build/pages, adapted to the site."""

import re
import shutil
from pathlib import Path

import griffe

ROOT = Path(__file__).resolve().parents[1]
DOCS, PAGES = ROOT / "docs", ROOT / "build/pages"
LINK_TO_FILE = re.compile(r"\]\((\.\./[^)#]+)[^)]*\)")
LINK_TO_DOCSTRING = re.compile(r"\[`([\w.]+)`\]\(\.\./\.\./scalers/[^)]+\)")


def adapted(page):
    def link_to_copy(link):
        """A file outside docs/ joins the page's folder as plain text."""
        target = (DOCS / page.parent / link[1]).resolve()
        if target.is_relative_to(DOCS):
            return link[0]
        return f"]({shutil.copy(target, PAGES / page.parent / f'{target.name}.txt').name})"

    sections = re.split(r"(?m)^(?=## )", (DOCS / page).read_text())
    return LINK_TO_FILE.sub(link_to_copy, "".join(map(with_docstrings, sections)))


def with_docstrings(section):
    """The section, followed by the docstring of each name in its table, to which the name now links."""
    directives = "".join(f"\n::: scalers.{name}\n" for name in LINK_TO_DOCSTRING.findall(section))
    return LINK_TO_DOCSTRING.sub(r"[`\1`][scalers.\1]", section) + directives + "\n"


class FenceExamples(griffe.Extension):
    """Markdown would take the `>>>` of the example that ends a docstring for a quotation."""

    def on_instance(self, *, obj, **_):
        if obj.docstring:
            obj.docstring.value = re.sub(r"(?ms)^>>> .*", r"```pycon\n\g<0>\n```", obj.docstring.value)


if __name__ == "__main__":
    shutil.rmtree(PAGES, ignore_errors=True)
    shutil.copytree(DOCS, PAGES, ignore=shutil.ignore_patterns("*.py", "__pycache__"))
    for page in PAGES.rglob("*.md"):
        page.write_text(adapted(page.relative_to(PAGES)))
