"""Symbols of the built-in parameters, and the escaping of users' text for Matplotlib."""

from sirenkit.cosmology.expansions import H_MODES

_MASS = r" [$M_\odot$]"
_RATE = r" [Gpc$^{-3}$ yr$^{-1}$]"
_LABELS = {
    "H0": r"$H_0$ [km s$^{-1}$ Mpc$^{-1}$]",
    "Om0": r"$\Omega_\mathrm{m}$",
    "w0": "$w_0$",
    "wa": "$w_a$",
    "Xi0": r"$\Xi_0$",
    "n": "$n$",
    **{name: f"$h_{k}$" for k, name in enumerate(H_MODES, 1)},
    "R0": "$R_0$" + _RATE,
    "n0": "$n_0$" + _RATE,
    "alpha": r"$\alpha$",
    "beta": r"$\beta$",
    "gamma": r"$\gamma$",
    "kappa": r"$\kappa$",
    "zp": r"$z_\mathrm{p}$",
    "mmin": r"$m_\mathrm{min}$" + _MASS,
    "mmax": r"$m_\mathrm{max}$" + _MASS,
    "delta_m": r"$\delta_m$" + _MASS,
    "mu_g": r"$\mu_g$" + _MASS,
    "sigma_g": r"$\sigma_g$" + _MASS,
    "lambda_peak": r"$\lambda_\mathrm{peak}$",
    "alpha_ns": r"$\alpha_\mathrm{NS}$",
    "beta_ns": r"$\beta_\mathrm{NS}$",
    "gap_low": r"$m_\mathrm{gap,low}$" + _MASS,
    "gap_high": r"$m_\mathrm{gap,high}$" + _MASS,
    "gap_depth": "Gap depth",
    "sigma_m": r"$\sigma_m$",
    "sigma_z": r"$\sigma_z$",
    "length_m": r"$\ell_m$",
    "length_mz": r"$\ell_{mz}$",
    "length_z": r"$\ell_z$",
}


def plain(text: str) -> str:
    """Escape text, so that Matplotlib neither reads a formula in it nor hides it from a legend.

    Args:
        text: Any label.
    """
    printable = "".join(character if character.isprintable() else " " for character in text)
    return (" " if printable.startswith("_") else "") + printable.replace("$", r"\$")


def get_parameter_label(name: str) -> str:
    """Return the symbol and unit of a built-in parameter, or else its escaped name."""
    return _LABELS.get(name, plain(name))
