"""`optimize_kl`: the loop over iterations, its run directory, and what it tells the user."""
