"""`explain`: which setting is behind a failure, the proof, and the fixes."""
