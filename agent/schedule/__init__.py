"""Who builds when, and with how many jobs. Deciding is apart from doing."""
