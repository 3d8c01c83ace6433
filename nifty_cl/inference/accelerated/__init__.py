"""The iteration that `optimize_kl` takes by default. docs/convergence.rst explains the method."""
