"""Answer HTTP requests on a real socket, with any ending."""
