"""Tools that run within a project's own processes. The Python ones need only Python 3.8 and its library."""
