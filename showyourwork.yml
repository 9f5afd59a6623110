version: 0.4.3

# The Makefile sets TEX_BUNDLE to a local directory of TeX files. Unset, tectonic uses its web bundle.
tectonic_args: ['${TEX_BUNDLE:+--bundle "$TEX_BUNDLE"}']

dependencies:
  src/tex/ms.tex:
    - src/tex/bib.bib
    - src/tex/showyourwork.sty
    - src/tex/output/mode.tex
  src/scripts/figures/gwtc3_spectra.py:
    - src/data/plotting.stamp
    - src/data/gwtc3.stamp
  src/scripts/figures/gwtc3_corner.py:
    - src/data/plotting.stamp
    - src/data/gwtc3.stamp
  src/scripts/figures/gwtc3_h0.py:
    - src/data/plotting.stamp
    - src/data/gwtc3.stamp
  src/scripts/figures/gwtc3_sensitivity.py:
    - src/data/plotting.stamp
    - src/data/gwtc3.stamp
  src/scripts/figures/gwtc3_parametric.py:
    - src/data/plotting.stamp
    - src/data/gwtc3.stamp
  src/scripts/figures/validation_spectra.py:
    - src/data/plotting.stamp
    - src/data/simulated.stamp
  src/scripts/figures/validation_corner.py:
    - src/data/plotting.stamp
    - src/data/simulated.stamp
  src/scripts/figures/mdc_population.py:
    - src/data/plotting.stamp
    - src/data/simulated.stamp
  src/scripts/figures/mdc_detections.py:
    - src/data/plotting.stamp
    - src/data/simulated.stamp
  src/scripts/figures/mdc_corner.py:
    - src/data/plotting.stamp
    - src/data/simulated.stamp
  src/scripts/figures/mdc_peak.py:
    - src/data/plotting.stamp
    - src/data/simulated.stamp
  src/scripts/figures/mdc_years.py:
    - src/data/plotting.stamp
    - src/data/simulated.stamp
  src/scripts/figures/mdc_summary.py:
    - src/data/plotting.stamp
    - src/data/simulated.stamp
  src/scripts/figures/mdc_full_corner.py:
    - src/data/plotting.stamp
    - src/data/simulated.stamp
  src/scripts/figures/study_bias.py:
    - src/data/plotting.stamp
    - src/data/study.stamp
  src/scripts/figures/study_strength.py:
    - src/data/plotting.stamp
    - src/data/study.stamp
  src/scripts/figures/study_degeneracy.py:
    - src/data/plotting.stamp
    - src/data/study.stamp
  src/scripts/figures/gwtc3_evolving.py:
    - src/data/plotting.stamp
    - src/data/gwtc3.stamp
  src/scripts/figures/predictive.py:
    - src/data/plotting.stamp
    - src/data/gwtc3.stamp
    - src/data/simulated.stamp
