"""Plan the cells of a run, have workers examine them, and tally the grades."""
