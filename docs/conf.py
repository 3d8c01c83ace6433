"""Sphinx settings, and the directive that documents the public names of one layer."""

import importlib
import inspect
import sys

from sphinx.util.docutils import SphinxDirective

import nifty_cl

project = "nifty_cl"
release = nifty_cl.__version__
extensions = ["sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]
default_role = "py:obj"

html_theme = "furo"
html_show_copyright = False

add_module_names = False
autodoc_default_options = {"members": True, "show-inheritance": True}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_preserve_defaults = True
autosummary_generate = False
toc_object_entries_show_parents = "hide"

# Autodoc imports by path, and these two are only attributes of the package.
sys.modules.update({"nifty_cl.config": nifty_cl.config, "nifty_cl.random": nifty_cl.random})


def public_ancestors(cls):
    return [base for base in cls.__mro__[1:] if getattr(nifty_cl, base.__name__, None) is base]


class Layer(SphinxDirective):
    """``.. layer:: NAME`` gives a table of that layer's public names, then the entry of each."""

    required_arguments = 1

    def run(self):
        names = sorted(importlib.import_module(f"nifty_cl.{self.arguments[0]}").__all__)
        lines = [".. currentmodule:: nifty_cl", "", ".. autosummary::", "   :nosignatures:", ""]
        lines += [f"   {name}" for name in names]
        for name in names:
            if inspect.isclass(thing := getattr(nifty_cl, name)):
                # Members of private bases have no other entry.
                stops = [base.__name__ for base in public_ancestors(thing)] + ["object", "Mapping"]
                lines += ["", f".. autoclass:: {name}", f"   :inherited-members: {','.join(stops)}"]
            else:
                lines += ["", f".. autofunction:: {name}"]
        return self.parse_text_to_nodes("\n".join(lines))


def public_bases(app, name, cls, options, bases):
    """Name the nearest public ancestors of a class, not the helpers in between."""
    public = public_ancestors(cls)
    nearest = [base for base in public if not any(base in other.__mro__[1:] for other in public)]
    bases[:] = [f":class:`~nifty_cl.{base.__name__}`" for base in nearest] or [object]


def setup(app):
    app.add_directive("layer", Layer)
    app.connect("autodoc-process-bases", public_bases)
