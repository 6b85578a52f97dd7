"""What is computed in the same way for any fitted model: likelihood, held-out evaluation and root causes."""
