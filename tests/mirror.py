"""A loopback server that mocks Zenodo, the DCC and GWOSC, including their failures."""

import hashlib
import io
import json
import threading
from collections import defaultdict
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import lvk_files
from sirenkit.releases import registry

PAGE = b"<html><body>Not the file</body></html>"
POWER_LAW_PEAK = {
    "alpha": [3.4, 3.6], "beta": [1.0, 1.2], "mmin": [5.0, 5.1], "mmax": [85, 90], "delta_m": [4.8, 5.0],
    "lam": [0.03, 0.04], "mpp": [33, 34], "sigpp": [3.5, 4.0], "lamb": [2.8, 3.0], "rate": [16, 18],
}  # fmt: skip


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path, server = self.path.lstrip("/"), self.server
        server.requests.append(path)
        server.ranges.append(self.headers["Range"])
        if server.queued_responses[path]:
            status, headers, body = server.queued_responses[path].pop(0)
        elif "zenodo" in path and self.headers["User-Agent"].startswith("python-requests"):
            status, headers, body = 403, {}, PAGE
        elif path in server.files and self.headers["Range"] and server.accepts_ranges:
            start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
            size = len(server.files[path])
            status, body = 206, server.files[path][start:]
            headers = {"Content-Range": f"bytes {start}-{size - 1}/{size}"}
        else:
            status, headers, body = (200, {}, server.files[path]) if path in server.files else (404, {}, PAGE)
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
        server.close_allowed.wait(timeout=60)

    def log_message(self, *_):
        pass


class Mirror(HTTPServer):
    """``queued_responses[path]`` lists the (status, headers, body) that precede the correct response.

    ``ranges`` has the Range header of each request. While ``close_allowed`` is clear, a response stays open.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.requests, self.queued_responses, self.records = (
            {},
            [],
            defaultdict(list),
            defaultdict(list),
        )
        self.ranges, self.accepts_ranges, self.close_allowed = [], True, threading.Event()
        self.close_allowed.set()

    def publish(self, file, content):
        """Add a file to a Zenodo record, and return its path."""
        record = f"zenodo.org/api/records/{file.record}"
        checksum = f"md5:{hashlib.md5(content).hexdigest()}"
        self.records[record].append({"key": file.name, "size": len(content), "checksum": checksum})
        self.files[record] = json.dumps({"id": int(file.record), "files": self.records[record]}).encode()
        self.files[f"{record}/files/{file.name}/content"] = content
        return f"{record}/files/{file.name}/content"

    def publish_catalog(self, name, events, injections, gw170817):
        """Publish every file of a catalogue, from samples by event name."""
        for event, samples in events.items():
            file, labels = registry.get_samples_file(event)
            analyses = {labels[-1]: samples, "C01:SEOBNRv4PHM": samples.take(slice(1))}
            self.publish(file, write_to_bytes(lvk_files.write_pesummary, analyses))
        layout = "o1+o2+o3" if name == "gwtc-3" else "o4-cartesian"
        self.publish(
            registry.get_catalog(name).injections,
            write_to_bytes(lvk_files.write_lvk_injections, injections, layout),
        )
        self.publish(registry.POWER_LAW_PEAK, write_to_bytes(lvk_files.write_power_law_peak, POWER_LAW_PEAK))
        self.files[registry.GW170817.address] = gw170817

    def publish_gwosc(self, rows):
        """Publish event lists in the layout of GWOSC's event API, from rows in that of its CSV export."""
        lists = defaultdict(dict)
        for row in rows:
            numbers = {
                k: float(row[k]) if row[k] else None
                for k in ("far", "mass_2_source", "network_matched_filter_snr")
            }
            fixed = {"commonName": row["name"], "GPS": float(row["gps"]), "mass_2_source_unit": "M_sun"}
            lists[row["catalog"]][f"{row['name']}-v1"] = fixed | numbers
        for name, events in lists.items():
            self.files[f"gwosc.org/eventapi/json/{name}/"] = json.dumps({"events": events}).encode()


def write_to_bytes(write_fn, *arguments):
    stream = io.BytesIO()
    write_fn(stream, *arguments)
    return stream.getvalue()


@contextmanager
def serve_mirror():
    with Mirror() as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.close_allowed.set()
            server.shutdown()
            thread.join()
