"""`kubestrata restore`: a look that changes nothing, its account, and the mending."""
