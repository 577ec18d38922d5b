"""The reasons for which an algorithm stops."""

import enum


class Status(enum.Enum):
    """Why an algorithm stopped.

    Attributes
    ----------
    CONVERGED
        Further steps would gain less than the tolerance.
    ITERATION_LIMIT
        The run reached `iterations`.
    EXACT_RECOVERY
        The iterates determine the signal.
    COLLAPSED
        The estimate fell to zero.
    UNSTABLE
        The iterates diverged, or departed from their expected distribution.
    NO_OUTLIER
        No eigenvalue lies above the bulk.
    AMBIGUOUS
        The sign of an outlier's eigenvector is undetermined.
    """

    CONVERGED = "converged"
    ITERATION_LIMIT = "iteration limit"
    EXACT_RECOVERY = "exact recovery"
    COLLAPSED = "collapsed"
    UNSTABLE = "unstable"
    NO_OUTLIER = "no outlier"
    AMBIGUOUS = "ambiguous"

    def __str__(self) -> str:
        return self.value

    @property
    def message(self) -> str:
        """One sentence with the likely cause, and what to change."""
        return _MESSAGES[self]


_MESSAGES = {
    Status.CONVERGED: "More steps would gain less than the tolerance, or than the noise at this N.",
    Status.ITERATION_LIMIT: "The iteration limit was reached; raise `iterations` to continue.",
    Status.EXACT_RECOVERY: "A combination of the iterates contains the signal and no noise.",
    Status.COLLAPSED: "The estimate fell to zero: the snr or the start's correlation is too low.",
    Status.UNSTABLE: (
        "The iterates departed from their expected distribution, so the last valid estimate was "
        "kept; check the noise, the prior, the snr and any denoiser of your own."
    ),
    Status.NO_OUTLIER: (
        "No eigenvalue lies above the bulk, so the top eigenvector contains no signal and gives no "
        "start; start from a correlated vector if you have one."
    ),
    Status.AMBIGUOUS: (
        "The start and the prior do not determine the sign of an outlier's eigenvector, so the "
        "estimate may fall short of its prediction; use a stronger start or a larger N."
    ),
}
