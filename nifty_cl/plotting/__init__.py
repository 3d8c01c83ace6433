"""Quick figures of fields."""

from .plot import Plot, plot_priorsamples, single_plot

__all__ = ["Plot", "plot_priorsamples", "single_plot"]
