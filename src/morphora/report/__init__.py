"""Figures and self-contained HTML reports.

Each `plot_` function draws into `ax` and returns it. Without one it makes a figure that pyplot
does not know of, so no global state changes: save it with `save_figure(ax, path)`.
"""

import lazy_loader

# Names load on first use, so that one kind of page does not import every analysis.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
