"""The LVK's public releases: the files of each catalogue, and their download."""

from sirenkit.releases.assemble import fetch, list_pending_downloads
from sirenkit.releases.eventlist import check_event_list, gwosc_events
from sirenkit.releases.registry import CATALOGS

__all__ = ["CATALOGS", "check_event_list", "fetch", "gwosc_events", "list_pending_downloads"]
