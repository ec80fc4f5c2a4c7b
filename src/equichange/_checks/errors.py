"""The errors that other code tells apart."""


class UnfitStudyError(ValueError):
    """The samples of one study do not allow its comparison."""
