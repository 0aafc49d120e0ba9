"""Plain types, errors and limits that every layer shares."""
