"""`dsh batch`: many tasks, with verdicts, patches and a report."""
