"""The search of a log for each label's causes, windows and cycles, which rules, Hawkes and discovery all use."""
