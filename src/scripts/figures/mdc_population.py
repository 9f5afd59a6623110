"""Draw the challenge's true merger rate and mass distributions."""

import jax
import matplotlib.pyplot as plt
import numpy as np

import article
from sirenkit.populations import Sources
from sirenkit.populations.delays import delayed_rate
from sirenkit.populations.drifting import windowed_power_law_peak
from sirenkit.populations.rates import madau_dickinson_rate
from sirenkit.simulation import MDC_TABLE_1 as TRUTH

figure, (rate, primary, secondary) = plt.subplots(1, 3, figsize=(article.PAGE_IN, 2.3))
z_grid = np.linspace(0, 3, 150)
for rate_fn, label, style in [(delayed_rate, "With delays", "-"), (madau_dickinson_rate, "Without", "--")]:
    rate.plot(
        z_grid, TRUTH["R0"] * rate_fn(Sources.from_values(1.0, 1.0, z_grid), TRUTH), "k" + style, label=label
    )
rate.set(xlabel="$z$", ylabel=r"$R(z)$ [Gpc$^{-3}$ yr$^{-1}$]", yscale="log", ylim=(0.3, 1e3), xlim=(0, 3))
rate.legend()

mass, redshifts = np.linspace(5, 100, 951), np.array([0.0, 0.3, 0.6, 0.9])
factors_fn = jax.jit(lambda m, z: windowed_power_law_peak(Sources.from_values(m, m, z), TRUTH))
factors_1, factors_2 = map(np.asarray, factors_fn(mass, redshifts[:, None]))
step = mass[1] - mass[0]
for z, p1, p2, color in zip(redshifts, factors_1, factors_2, plt.cm.viridis(redshifts), strict=True):
    primary.plot(mass, p1 * (np.cumsum(p2) - p2 / 2) * step, color=color, label=f"$z = {z:g}$")
    secondary.plot(mass[mass <= 50], p2[mass <= 50] / (p2[mass <= 50].sum() * step), color=color)
primary.set(xlabel=r"$m_1$ [$M_\odot$]", ylabel=r"$p(m_1)$ [$M_\odot^{-1}$]", yscale="log", ylim=(1e-4, 1))
primary.legend(ncols=2, columnspacing=1, handlelength=1)
secondary.set(xlabel=r"$m_2$ [$M_\odot$]", ylabel=r"$p(m_2 \mid m_1 = 50\,M_\odot)$ [$M_\odot^{-1}$]")
article.save(figure, "mdc_population")
