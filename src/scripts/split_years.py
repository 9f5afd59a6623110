"""Write each of the two years of a simulated catalogue to its own directory, beside the catalogue's."""

import sys
from pathlib import Path

from sirenkit.catalog import read_events, read_injections, write_events, write_injections
from sirenkit.simulation import one_year

directory = Path(sys.argv[1])
catalog = read_events(directory / "events.h5"), read_injections(directory / "injections.h5")
for year in (1, 2):
    events, injections = one_year(*catalog, year)
    output_directory = Path(f"{directory}-year{year}")
    output_directory.mkdir(exist_ok=True)
    write_events(events, output_directory / "events.h5")
    write_injections(injections, output_directory / "injections.h5")
