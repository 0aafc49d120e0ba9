"""`pytest --streamcorpus-mutate`: the tests of an unchanged suite as validators."""
