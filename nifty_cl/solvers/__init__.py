"""Controllers, line search, conjugate gradient and descent methods."""
