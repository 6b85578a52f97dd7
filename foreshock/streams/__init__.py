"""Internal. The processor, and the runners that join it to models and connectors."""
