"""Sphinx's settings. Build the site with `sphinx-build -W docs build/site`, after `pip install '.[docs]'`."""

import inspect

import xpcluster

project = "xpcluster"
release = xpcluster.__version__
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]

html_theme = "furo"
html_title = f"{project} {release}"
html_show_copyright = False
smartquotes = False  # Quoted values and --options must stay as they are typed.

# The manual's pages are also read on GitHub, so their links use the anchors that GitHub gives to headings.
myst_heading_anchors = 4

# The API reference. api.md lists the names, and autosummary writes a page for each into api/.
templates_path = ["_templates"]
exclude_patterns = ["_templates"]
default_role = "literal"
autosummary_ignore_module_all = False
autodoc_inherit_docstrings = False
autodoc_typehints = "none"  # The docstrings give each type together with its shape.
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"

# A name under "See Also" that leads nowhere is a warning. Other libraries' names cannot be checked without the
# network, and fitted attributes have no entries of their own.
nitpicky = True
nitpick_ignore_regex = [("py:.*", r"(hmmlearn|matplotlib|numpy|pandas|scipy|sklearn)\..*"), ("py:obj", r".*_")]

# Other parts of xpcluster call these methods. Users do not.
_INTERNAL_METHODS = {
    *("field_attributes", "from_saved_state", "saved_state", "validate_state"),
    *("held_out_distance", "path_over_k", "with_k"),
    *("order", "view"),
}


def is_public_method(name, member):
    """Whether the reference shows this member of a class. tests/test_docs.py checks the same members."""
    if not inspect.isfunction(member) or name.startswith("_") or name in _INTERNAL_METHODS:
        return False
    is_inherited_from_scikit_learn = member.__module__.startswith("sklearn.")
    return not is_inherited_from_scikit_learn and not member.__qualname__.startswith("Distance.")


def _skip_member(app, what, name, member, skip, options):
    return None if what == "module" else not is_public_method(name, member)


def setup(app):
    app.connect("autodoc-skip-member", _skip_member)
