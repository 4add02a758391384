"""Compare many candidates, or many settings of one, in a single timed run."""
