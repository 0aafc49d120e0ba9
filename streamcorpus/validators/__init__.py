"""The code under test, in each form that it can take, behind one call."""
