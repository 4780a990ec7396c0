"""The commands. Each imports the numerical libraries only when it runs, to keep --help quick."""
