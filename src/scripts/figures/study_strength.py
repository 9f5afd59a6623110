"""Draw the bias of H0 against the strength of the drift."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.stats import sem

import article
import ensembles

response = ensembles.fit_response()
figure, axes = plt.subplots()
for drift, values in zip(response.drift, response.bias, strict=True):
    axes.plot(drift + np.linspace(-0.01, 0.01, len(values)), values, ".", color="C0", markersize=3)
means, errors = ([fn(values) for values in response.bias] for fn in (np.mean, sem))
axes.errorbar(response.drift, means, errors, fmt="ko", ms=4, capsize=3, label="Simulated mean")
drifts = np.linspace(min(response.drift) - 0.05, max(response.drift) + 0.05)
axes.plot(drifts, response.intercept + response.slope * drifts, "k", linewidth=0.8, label="Straight line")
axes.plot(drifts, drifts, ":", color="C1", label=r"Estimate, $z \to 0$")
z = ensembles.get_median_redshift()
axes.plot(
    drifts, ensembles.compute_expected_bias(drifts, z), "--", color="C1", label=f"Estimate, $z = {z:.2f}$"
)
axes.axhline(0, color="0.6", linewidth=0.5, zorder=0)
axes.set(xlabel=r"Drift of the peak, $\epsilon$", ylabel="Relative error of $H_0$")
axes.legend(loc="upper left", fontsize=7)
article.save(figure, "study_strength")
