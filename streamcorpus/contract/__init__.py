"""The completeness contract: a verdict on a stream, drawn from the facts that its dialect found."""
