"""`bisect`: which settings cost how many points on a corpus."""
