"""Getting a set's original files, from its repository or a copy of it."""

import logging
import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from urllib.parse import quote

from fasttraj.datasets.entries import Entry
from fasttraj.errors import FilePath, InputError, advice
from fasttraj.storage.addresses import PathLike, local_path

_TIMEOUT_S = 30
_GEOLIFE_FOLDERS = (".", "Data", "Geolife Trajectories 1.3/Data")


def downloaded_files(entry: Entry, folder: Path, source: PathLike | None) -> list[Path]:
    """The files by name, each checked. Those that `folder` lacks are put there."""
    import pooch

    base = str(source or entry.address)
    is_web = base.startswith(("http://", "https://"))
    kept = folder / (f"paper/{entry.folder.lower()}" if entry.folder else f"raw/{entry.name}")
    downloader = pooch.HTTPDownloader(timeout=_TIMEOUT_S) if is_web else _copy
    for name, checksum in entry.files.items():
        inside, target = PurePosixPath(entry.folder, name), kept / name
        at = f"{base.rstrip('/')}/{quote(str(inside))}" if is_web else local_path(base) / inside
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with _silenced(pooch.get_logger()):
                pooch.retrieve(str(at), checksum, target.name, target.parent, downloader=downloader)
        except OSError as error:
            cause = error.strerror or error
            raise _failure(entry, folder, f"Cannot get {at}: {cause}.") from None
        except ValueError:
            raise _failure(
                entry, folder, f"{at} is cut short or changed: its checksum is wrong."
            ) from None
    return [kept / name for name in sorted(entry.files)]


def geolife_files(entry: Entry, folder: Path, source: PathLike | None) -> list[Path]:
    """The listed files, in the user's own copy of GeoLife."""
    if source is None:
        raise InputError(
            f"{entry.name} is made from your own copy of {entry.origin}, whose licence forbids "
            f"passing it on. Unpack it, and run `{command(entry, folder)} --source UNPACKED`."
        )
    tracks = [track.split("/") for track in entry.listed_tracks()]
    places = [local_path(source) / inside for inside in _GEOLIFE_FOLDERS]
    data = next((place for place in places if (place / tracks[0][0]).is_dir()), places[0])
    files = [data / user / "Trajectory" / f"{start}.plt" for user, start in tracks]
    for file in (*files, *{data / user / "labels.txt" for user, _ in tracks}):
        if not file.is_file():
            raise InputError(
                "There is no ",
                FilePath(file),
                advice(". Give {source} the unpacked folder of GeoLife 1.3, which holds Data."),
            )
    return files


def command(entry: Entry, folder: Path) -> str:
    """The one that prepares this set in this folder."""
    return f"fasttraj datasets {entry.name} --folder {shlex.quote(str(folder))}"


def _copy(file: str, target: str, _pooch: object) -> None:
    shutil.copyfile(file, target)


def _failure(entry: Entry, folder: Path, cause: str) -> InputError:
    clone = PurePosixPath("CLONE", entry.path)
    return InputError(
        f"{cause} Try again, which keeps the files that have come; or clone {entry.origin} at "
        f"{entry.commit[:7]}, and run `{command(entry, folder)} --source {clone}`."
    )


@contextmanager
def _silenced(log: logging.Logger) -> Iterator[None]:
    """pooch prints each download, and this library prints nothing."""

    def drop(_record: logging.LogRecord) -> bool:
        return False

    log.addFilter(drop)
    try:
        yield
    finally:
        log.removeFilter(drop)
