"""What a deployment keeps in its store: snapshots, the registry of models, and what the pages show."""
