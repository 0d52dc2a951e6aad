"""What is declared and stored: tasks, parameters, table rows and model.json."""
