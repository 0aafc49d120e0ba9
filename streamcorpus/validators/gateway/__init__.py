"""A gateway as a validator: we are its client and its upstream at once, and compare the two sides."""
