"""Plot sweeps, spectra and estimates on `ax`, or on a new figure that pyplot does not manage."""

from .estimates import plot_estimate, plot_prior
from .figures import save_figure
from .phases import plot_phase_diagram
from .scores import plot_score, plot_scores
from .spectrum import plot_spectrum, predicted_outliers
from .thresholds import plot_thresholds

__all__ = [
    "plot_estimate",
    "plot_phase_diagram",
    "plot_prior",
    "plot_score",
    "plot_scores",
    "plot_spectrum",
    "plot_thresholds",
    "predicted_outliers",
    "save_figure",
]
