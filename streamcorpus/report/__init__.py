"""Views of results: terminal, HTML, JUnit and Markdown."""
