"""What all searches share: the problem, plans and their replay, scores, the incumbent, symmetry and effort."""
