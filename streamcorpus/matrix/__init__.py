"""Plan the cells, run them under supervision, grade them, and compare with a baseline."""
