"""What the other commands and the API do to a project, one module for each."""
