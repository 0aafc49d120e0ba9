"""Variants of a recorded stream, each with what a right client does with it.

An expectation comes from the source's outline and from the damage that the mutator did. Nothing
here asks the contract, which makes the contract an independent second opinion.
"""
