"""Build a local tectonic bundle from Debian's TeX packages, without root.

A bundle is one flat directory of TeX files. The packages come from the machine's own apt sources and
are unpacked, never installed, so the few files that installation would generate are written here.
"""

import argparse
import hashlib
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

# Package -> the text that a required file's path contains. showyourwork needs a single font family
# from texlive-fonts-extra, which unpacks to well over a gigabyte.
PACKAGES = {
    "fonts-lmodern": "",
    "lmodern": "",
    "texlive-base": "",
    "texlive-fonts-extra": "/fontawesome5/",
    "texlive-fonts-recommended": "",
    "texlive-latex-base": "",
    "texlive-latex-extra": "",
    "texlive-latex-recommended": "",
    "texlive-pictures": "",
    "texlive-plain-generic": "",
    "texlive-publishers": "",
    "texlive-science": "",
    "texlive-xetex": "",
}

TREES = ("usr/share/texmf", "usr/share/texlive/texmf-dist")
FONT_MAPS = "fonts/map/dvips"
# Of two files with one name, the one found earlier in this list is kept, as XeLaTeX would choose.
SEARCH_PATH = (
    "tex/xelatex",
    "tex/latex",
    "tex/xetex",
    "tex/generic",
    "tex/plain",
    "bibtex/bst",
    FONT_MAPS,
    "fonts/map/glyphlist",
    "fonts/enc",
    "fonts/misc",
    "fonts/opentype",
    "fonts/tfm",
    "fonts/type1",
    "fonts/vf",
    "dvipdfmx",
)

# The update hooks of the system's configuration act on system directories.
APT_CONFIG = """\
Dir::State::Lists "{directory}/lists";
Dir::Cache "{directory}/cache";
Acquire::Retries "3";
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
"""


def download_packages(directory: Path) -> None:
    """Fetch the packages into ``directory``, which also holds all of apt's state."""
    (directory / "lists" / "partial").mkdir(parents=True)
    (directory / "cache").mkdir()
    config = directory / "apt.conf"
    config.write_text(APT_CONFIG.format(directory=directory))
    apt = ["apt-get", "--quiet", "--config-file", str(config)]
    # One unreachable third-party source fails the update; the download tells whether that matters.
    subprocess.run([*apt, "update"], check=False)
    subprocess.run([*apt, "download", *PACKAGES], cwd=directory, check=True)


def get_search_rank(path: str) -> int | None:
    """Return the index in ``SEARCH_PATH`` of an archive member, or None if TeX would not look there."""
    path = path.removeprefix("./")
    for rank, directory in enumerate(SEARCH_PATH):
        if path.startswith(tuple(f"{tree}/{directory}/" for tree in TREES)):
            return rank
    return None


def iterate_tex_files(archive: Path, path_filter: str) -> Iterator[tuple[str, int, bytes]]:
    """Yield the name, search rank and content of each matching TeX file in a package."""
    command = ["dpkg-deb", "--fsys-tarfile", str(archive)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        with tarfile.open(fileobj=process.stdout, mode="r|", bufsize=1 << 16) as members:
            for member in members:
                rank = (
                    get_search_rank(member.name) if member.isfile() and path_filter in member.name else None
                )
                if rank is not None and (stream := members.extractfile(member)):
                    yield PurePosixPath(member.name).name, rank, stream.read()
        process.communicate()
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)


def unpack_packages(downloads: Path, bundle: Path) -> dict[str, int]:
    """Flatten the downloaded packages into ``bundle``, and return each file's search rank."""
    ranks: dict[str, int] = {}
    for package, path_filter in PACKAGES.items():
        (archive,) = downloads.glob(f"{package}_*.deb")
        print(f"Unpacking {archive.name}", flush=True)
        for name, rank, content in iterate_tex_files(archive, path_filter):
            if rank < ranks.get(name, len(SEARCH_PATH)):
                ranks[name] = rank
                (bundle / name).write_bytes(content)
    return ranks


def write_configuration(bundle: Path, ranks: dict[str, int], versions: str) -> None:
    """Write the font maps, the hyphenation list and the two files that tectonic requires of a bundle."""
    maps = sorted(name for name, rank in ranks.items() if SEARCH_PATH[rank] == FONT_MAPS)
    fonts: dict[str, str] = {}
    for name in maps:
        for line in (bundle / name).read_text(encoding="latin-1").splitlines():
            if line[:1].isalnum() and "<" in line:
                fonts.setdefault(line.split()[0], line)
    (bundle / "pdftex.map").write_text("\n".join(fonts.values()) + "\n", encoding="latin-1")
    for unused_map in ("kanjix.map", "ckx.map"):  # tectonic warns when they are absent
        (bundle / unused_map).touch()
    (bundle / "language.dat").write_text("english hyphen.tex\n=usenglish\n=USenglish\n=american\n")
    (bundle / "tectonic-format-latex.tex").write_text("\\input xelatex.ini\n")
    (bundle / "PACKAGES").write_text(versions)
    # tectonic names its compiled format after this digest.
    digest = hashlib.sha256(versions.encode() + Path(__file__).read_bytes())
    (bundle / "SHA256SUM").write_text(digest.hexdigest())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path, help="the directory to create")
    bundle = parser.parse_args().bundle.resolve()
    if not (shutil.which("apt-get") and shutil.which("dpkg-deb")):
        raise SystemExit("This machine has no apt. Use tectonic's own bundle: make TEX_SOURCE=web ...")
    bundle.mkdir(parents=True)
    with tempfile.TemporaryDirectory(dir=bundle.parent) as temporary_directory:
        downloads = Path(temporary_directory)
        try:
            download_packages(downloads)
            ranks = unpack_packages(downloads, bundle)
        except (subprocess.CalledProcessError, tarfile.TarError) as error:
            raise SystemExit(f"Could not get Debian's TeX packages; try TEX_SOURCE=web. {error}") from error
        write_configuration(
            bundle, ranks, "".join(f"{deb.stem}\n" for deb in sorted(downloads.glob("*.deb")))
        )


if __name__ == "__main__":
    main()
