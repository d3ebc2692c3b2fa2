"""Settings of the Sphinx site that `make docs` builds from these pages and the docstrings."""

from morphora import __version__

project = "morphora"
release = __version__

extensions = ["myst_parser", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
templates_path = ["reference/templates"]
exclude_patterns = ["reference/templates"]

# Headings get the same anchors as in the repository, so that one link works in both places.
myst_heading_anchors = 4
# A picture that needs a width is an <img> tag, which the site must copy too.
myst_enable_extensions = ["html_image"]

# Docstrings put code between single backticks.
default_role = "code"
autodoc_typehints = "none"
# Parameters and attributes are plain lists, in which one entry may describe several names.
napoleon_use_param = False
napoleon_custom_sections = [("Attributes", "params_style")]
# The docstrings that scikit-learn hands down refer to its own manual.
suppress_warnings = ["ref.python", "ref.ref"]

html_theme = "furo"
html_title = f"morphora {release}"
html_show_copyright = False
html_copy_source = False


def skip_routing(app, what, name, member, skip, options):
    """Leave out the methods that scikit-learn adds for its routing of metadata."""
    return True if name.endswith(("_request", "_routing")) else None


def setup(app):
    app.connect("autodoc-skip-member", skip_routing)
