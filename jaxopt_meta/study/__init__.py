"""Single searches, and optimizers x problems x runs."""
