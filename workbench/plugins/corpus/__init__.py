"""Many clips: decoded under many settings (`sweep`), or judged by their text alone (`triage`).

`bisect` finds the settings behind a gap between two set-ups, and `gate` compares two sweeps.
The core finds `api`, `commands`, `verbs` and `views.plots` by their names.
"""
