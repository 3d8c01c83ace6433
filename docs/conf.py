"""Sphinx settings, and the directive that lists a layer's public names."""

import importlib
import inspect
import sys

from docutils import nodes
from docutils.utils.math import MathError
from docutils.utils.math.latex2mathml import tex2mathml
from sphinx.util import logging
from sphinx.util.docutils import SphinxDirective

import nifty_cl

project = "nifty_cl"
release = nifty_cl.__version__
extensions = ["sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]
default_role = "py:obj"

html_theme = "furo"
html_math_renderer = "mathml"
html_show_copyright = False
html_static_path = ["static"]
html_css_files = ["manual.css"]

add_module_names = False
autodoc_default_options = {"show-inheritance": True}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autosummary_generate = False
# Types are prose. As links, words like "domain" would match the attributes of several classes.
napoleon_use_param = False
toc_object_entries_show_parents = "hide"

# Autodoc imports by path, and these two are only attributes of the package.
sys.modules.update({"nifty_cl.config": nifty_cl.config, "nifty_cl.random": nifty_cl.random})


def public_ancestors(cls):
    return [base for base in cls.__mro__[1:] if getattr(nifty_cl, base.__name__, None) is base]


def own_members(cls):
    """What a class defines or takes from private helpers, which have no entry of their own."""
    elsewhere = {base for ancestor in public_ancestors(cls) for base in ancestor.__mro__}
    homes = [b for b in cls.__mro__ if b not in elsewhere and b.__module__.startswith("nifty_cl")]
    return sorted(
        {
            name
            for home in homes
            for name, member in vars(home).items()
            if name[0] != "_" and (inspect.isroutine(member) or isinstance(member, property))
        }
    )


class Layer(SphinxDirective):
    """``.. layer:: NAME`` gives a table of that layer's public names, then the entry of each."""

    required_arguments = 1

    def run(self):
        names = sorted(importlib.import_module(f"nifty_cl.{self.arguments[0]}").__all__)
        lines = [".. currentmodule:: nifty_cl", "", ".. autosummary::", "   :nosignatures:", ""]
        lines += [f"   {name}" for name in names]
        for name in names:
            if inspect.isclass(thing := getattr(nifty_cl, name)):
                lines += ["", f".. autoclass:: {name}"]
                if members := own_members(thing):
                    lines += [f"   :members: {', '.join(members)}"]
            else:
                lines += ["", f".. autofunction:: {name}"]
        return self.parse_text_to_nodes("\n".join(lines))


def public_bases(app, name, cls, options, bases):
    """Name the nearest public ancestors of a class, not the helpers in between."""
    public = public_ancestors(cls)
    nearest = [base for base in public if not any(base in other.__mro__[1:] for other in public)]
    bases[:] = [f":class:`~nifty_cl.{base.__name__}`" for base in nearest] or [object]


def write_mathml(translator, node):
    """Browsers draw MathML themselves, so formulas need no script from the network."""
    try:
        translator.body.append(tex2mathml(node.astext(), isinstance(node, nodes.math_block)))
    except MathError as error:
        logging.getLogger(__name__).warning("%s in %s", error, node.astext(), location=node)
    raise nodes.SkipNode


def setup(app):
    app.add_html_math_renderer("mathml", (write_mathml, None), (write_mathml, None))
    app.add_directive("layer", Layer)
    app.connect("autodoc-process-bases", public_bases)
