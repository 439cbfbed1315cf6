"""For each goal: the shortlist, the held-out contest, and what the winner is worth."""
