"""From a scenario and a transcript to a grade, and from grades to a passed or failed run. No I/O."""
