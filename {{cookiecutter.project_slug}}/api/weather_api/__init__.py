"""The sample weather API. It imports nothing from the rest of the project, so it deploys alone."""
