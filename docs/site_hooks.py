"""MkDocs hooks. The pages are written for a git host, and these adapt them to the site."""

import re
from pathlib import Path

import griffe
from mkdocs.structure.files import File
from mkdocs.utils import get_relative_url

ROOT = Path(__file__).parents[1]
LINK_TO_FILE = re.compile(r"\]\((\.\./[^)#]+)[^)]*\)")
LINK_TO_DOCSTRING = re.compile(r"\[`([\w.]+)`\]\(\.\./\.\./scalers/[^)]+\)")


def on_page_markdown(markdown, page, config, files):
    if page.file.src_uri == "reference/python.md":
        markdown = "".join(map(with_docstrings, re.split(r"(?m)^(?=## )", markdown)))

    def link_to_copy(link):
        """A file outside docs/ joins the site as plain text."""
        target = Path(page.file.abs_src_path).parent.joinpath(link[1]).resolve()
        if target.is_relative_to(ROOT / "docs"):
            return link[0]
        name = f"repository/{target.relative_to(ROOT)}.txt"
        if name not in files.src_uris:
            files.append(File.generated(config, name, abs_src_path=str(target)))
        return f"]({get_relative_url(name, page.file.src_uri)})"

    return LINK_TO_FILE.sub(link_to_copy, markdown)


def with_docstrings(section):
    """The section, followed by the docstring of each name in its table, to which the name now links."""
    directives = "".join(f"\n::: scalers.{name}\n" for name in LINK_TO_DOCSTRING.findall(section))
    return LINK_TO_DOCSTRING.sub(r"[`\1`][scalers.\1]", section) + directives + "\n"


class FenceExamples(griffe.Extension):
    """Markdown would take the `>>>` of the example that ends a docstring for a quotation."""

    def on_instance(self, *, obj, **_):
        if obj.docstring:
            obj.docstring.value = re.sub(r"(?ms)^>>> .*", r"```pycon\n\g<0>\n```", obj.docstring.value)
