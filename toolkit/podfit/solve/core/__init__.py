"""What all searches share: the problem, plans and their replay, scores and the incumbent."""
