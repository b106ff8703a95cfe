"""Who builds when, with how many jobs, and whether again. Deciding is apart from doing."""
