"""Pictures, the HTML report, and the writers of results."""
