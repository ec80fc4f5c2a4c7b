import difflib
import sys
from importlib.metadata import version as installed_version
from pathlib import Path

from sphinx.util.logging import getLogger

sys.path.insert(0, str(Path(__file__).parent))
from refresh import PAGES, refreshed

project = "equichange"
author = "The equichange developers"
copyright = f"2026, {author}"
version = release = installed_version(project)

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_copybutton"]
exclude_patterns = ["_build"]
html_theme = "sphinx_book_theme"
html_title = project
html_theme_options = {"show_toc_level": 2}

default_role = "literal"
autodoc_typehints = "description"
autodoc_typehints_description_target = "documented_params"
toc_object_entries_show_parents = "hide"
napoleon_google_docstring = False
# Returns sections are prose and lists of keys, not a name and a type.
napoleon_custom_sections = ["Returns"]
nitpicky = True
# Other projects' inventories would need a network.
nitpick_ignore_regex = [("py:(class|data|obj)", ".*")]

myst_heading_anchors = 3


def check_pages(app):
    for page in PAGES:
        text = page.read_text("utf-8")
        # Versions of pandas pad their tables differently.
        before, now = ([" ".join(line.split()) for line in lines.splitlines()] for lines in (text, refreshed(text)))
        if changes := "\n".join(difflib.unified_diff(before, now, lineterm="", n=2)):
            getLogger(__name__).warning(f"{page.name} is stale. Run `python docs/refresh.py`.\n{changes}")


def setup(app):
    app.connect("builder-inited", check_pages)
