"""The configuration: its schema, and the value that carries it through the program."""
