"""The linear model, the moderation of its variances, and what counts need before it."""
