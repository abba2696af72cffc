"""Many clips: decoded under many settings (`sweep`), or judged by their text alone (`triage`)."""
