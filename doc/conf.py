"""The Sphinx site. `make doc` builds it, without the network."""

from skftrl import __version__

project = "skftrl"
release = __version__
extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "_templates"]
templates_path = ["_templates"]
default_role = "literal"

autodoc_typehints = "none"  # the docstrings give the types
numpydoc_show_class_members = False

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    "ignore_pattern": r"(^|[/\\])(?!plot_)\w+\.py$",
    "within_subsection_order": "FileNameSortKey",
    "download_all_examples": False,
    "write_computation_times": False,
    "min_reported_time": float("inf"),
    "capture_repr": (),
}

html_theme = "alabaster"
html_theme_options = {
    "description": "FTRL-Proximal as scikit-learn estimators",
    "page_width": "1200px",
    "code_font_size": "0.8em",
    "body_max_width": "auto",
}
html_show_copyright = False
html_show_sourcelink = False
